"""`tpmil train` on a cohort of real size: slides of 10,000 × 1,024 made-up features.

    python -m benchmarks.training --slides 1000 [--layout trident] [options of `tpmil train`]

The slides are links to 40 files, and one label in ten is wrong. A run of 1,000 slides needs 22 GB
of free disk.
"""

import argparse
import resource
import sys

import h5py
import numpy as np
import pandas as pd

from benchmarks.measuring import measure, scratch
from tpmil.tables import read_table

PATCHES, WIDTH, FILES = 10_000, 1024, 40


def write_slide(path, tumour, normal, layout, rng):
    """`tumour` and `normal` are the centres of the slide's two tissues."""
    is_tumour = rng.random((PATCHES, 1)) < rng.uniform(0.02, 0.6)
    features = rng.standard_normal((PATCHES, WIDTH), np.float32)
    features += np.where(is_tumour, tumour, normal) + 0.3 * rng.standard_normal(WIDTH)
    with h5py.File(path, "w") as file:
        chunks = (1, WIDTH) if layout == "trident" else None
        file.create_dataset("features", data=features, chunks=chunks)
        file["coords"] = 256 * np.stack(np.divmod(np.arange(PATCHES), 100), 1)


def write_cohort(root, slides, layout, seed):
    rng, rows = np.random.default_rng(seed), []
    *tumours, normal = 0.3 * rng.standard_normal((3, WIDTH))
    (root / "features").mkdir()
    for number in range(FILES):
        write_slide(root / f"{number}.h5", tumours[number % 2], normal, layout, rng)
    for number in range(slides):
        (root / "features" / f"slide{number}.h5").hardlink_to(root / f"{number % FILES}.h5")
        label = "AB"[(number + (rng.random() < 0.1)) % 2]
        rows.append({"slide_id": f"slide{number}", "case_id": number, "label": label})
    pd.DataFrame(rows).to_csv(root / "labels.csv", index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--slides", type=int, default=100)
    parser.add_argument("--layout", choices=["contiguous", "trident"], default="contiguous")
    parser.add_argument("--seed", type=int, default=0)
    options, more = parser.parse_known_args()
    with scratch() as root:
        write_cohort(root, options.slides, options.layout, options.seed)
        files = "--features", root / "features", "--labels", root / "labels.csv"
        command = "-m", "tpmil", "train", *files, "--out", root / "run", "--seed", options.seed
        result = measure(sys.executable, *command, *more)
        epochs = read_table(root / "run" / "history.csv").groupby("fold").size().tolist()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{options.slides} slides, {' '.join([options.layout, *more])}:",
        f"{result.seconds / 60:.1f} min, {(used.ru_utime + used.ru_stime) / 60:.1f} CPU min,",
        f"{result.gigabytes:.1f} GB; the folds trained for {epochs} epochs",
    )


if __name__ == "__main__":
    main()
