"""How far int8 moves a ViT's features from fp32's, on real patches that it was not fitted to.

    TPMIL_TEST_DATA=... python -m benchmarks.int8_vit [ENCODER...]

Each lung slide mixes the three kinds of tissue, with one patch of each source image. CPTAC has only
15 patches: 7 are fitted to, and the 8 that check int8 are the ones measured.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from benchmarks.contenders import ENCODERS
from benchmarks.int8 import DATA, read
from tpmil.features.encoder import Encoder
from tpmil.features.int8_calibration import SAMPLE, fit_int8, relative_errors
from tpmil.features.recipe import DEFAULT_RECIPE

SLIDES, MEASURED = 3, 32


def report(title, slides, fast, exact):
    errors, stepped_back = [], 0
    for sample, measured in slides:
        with ThreadPoolExecutor(1) as pool:
            _, network = fit_int8(fast, sample, pool)
        stepped_back += network is None
        if network:
            errors += relative_errors(network(measured), exact(measured)).tolist()
    print(f"  {title}: stepped back on {stepped_back} of {len(slides)} slides", flush=True)
    if len(errors := torch.tensor(errors)):
        within = f"{(errors < 0.05).sum()} of {len(errors)} patches are within 5%"
        print(f"    off by {errors.mean():.1%} on average and {errors.max():.1%} at most; {within}")


if __name__ == "__main__":
    paths = sorted(DATA.glob("lung_patches/*/*.jpg"))
    sources = list({(path.parent, path.stem.split("_")[0]): path for path in paths}.values())
    chosen = np.random.default_rng(0).choice(sources, (SLIDES, SAMPLE + MEASURED), replace=False)
    lung = [np.split(read(slide), [SAMPLE]) for slide in chosen]
    cptac = read(sorted(DATA.glob("clam_cptac/patches/*.png")))
    for name in sys.argv[1:] or (ENCODERS["vit-s"], ENCODERS["vit-b"]):
        print(name)
        recipe = replace(DEFAULT_RECIPE, encoder=name)
        pair = [Encoder(recipe, device="cpu", precision=each) for each in ("int8", "fp32")]
        report("Lung", lung, *pair)
        report("CPTAC", [(cptac, cptac[-8:])], *pair)
