"""Slide file to features: TPMIL, LazySlide and a plain loop, in turns on freshly drawn slides.

    python -m benchmarks.extraction [--lazyslide PYTHON] [--encoder vit-s] [--side PIXELS]

Loading the network is not timed. Finding the tissue is, except for the plain loop, which is given
TPMIL's coordinates. LazySlide finds its own patches, so rates are compared and not times.
"""

import argparse
import secrets
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import contenders
from benchmarks.measuring import measure
from tpmil.demo.cohort import draw_slide
from tpmil.features.devices import choose_device, core_count, describe
from tpmil.slides.grid import find_patches
from tpmil.slides.slide import open_slide


def one_round(pythons, side, *settings):
    exact = None
    with tempfile.TemporaryDirectory() as folder:
        for stem, size in ("tiny", 1024), ("slide", side):
            path = Path(folder, f"{stem}.tiff")
            draw_slide(path, "Adenocarcinoma", secrets.randbelow(10**6), size=(size, size))
            with open_slide(path) as slide:
                np.save(path.with_suffix(".npy"), find_patches(slide, 0.5, 256).grid.coords)
        for name, python in pythons.items():
            memory = measure(python, contenders.__file__, name, path, *settings).gigabytes
            features, (seconds, cpu) = np.load(path.with_name(f"{name}.npz")).values()
            row = {"name": name, "patches": len(features), "rate": len(features) / float(seconds)}
            row["CPU ms a patch"] = 1000 * float(cpu) / len(features)
            if name == "plain loop":
                exact = features
            if name.startswith("TPMIL") and exact is not None:
                errors = np.linalg.norm(features - exact, axis=1) / np.linalg.norm(exact, axis=1)
                row["off by %"] = 100 * float(errors.mean())
            print(row := row | {"peak GB": memory}, flush=True)
            yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lazyslide", help="the Python of an environment that has LazySlide")
    parser.add_argument("--side", type=int, help="of the slide: 10240 pixels, or 32768 on a GPU")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--encoder", choices=contenders.ENCODERS, default="resnet50")
    parser.add_argument("--seconds", type=float, default=60, help="to repeat the slide for")
    parser.add_argument("--without", nargs="+", choices=contenders.CONTENDERS, default=[])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    device = choose_device(options.device)
    # On a smaller one, most of the plain loop's eight workers would get no batch.
    side = options.side or (10240 if device.type == "cpu" else 32768)
    left_out = *options.without, *contenders.ONLY_FOR_RESNET * (options.encoder != "resnet50")
    pythons = {
        name: options.lazyslide if name.startswith("LazySlide") else sys.executable
        for name in contenders.CONTENDERS
        if name not in left_out and (device.type == "cpu" or "int8" not in name)
    }
    pythons = {name: python for name, python in pythons.items() if python}
    settings = device, options.encoder, options.seconds
    rounds = [
        pd.DataFrame(one_round(pythons, side, *settings)).set_index("name")
        for _ in range(options.runs)
    ]
    for table in rounds:
        for peer in table.index[~table.index.str.startswith("TPMIL")]:
            table[f"× {peer}"] = table.rate / table.rate[peer]
    print(f"\nMedians of {options.runs}, on {describe(device)} with {core_count()} cores")
    print(pd.concat(rounds).groupby("name", sort=False).median().round(2).to_string())


if __name__ == "__main__":
    main()
