"""How far int8 moves features, nearest prototypes and slide probabilities from fp32's.

    TPMIL_TEST_DATA=... python -m benchmarks.int8

int8 is fitted to each slide as in an extraction, and every figure is of what it then gives for all
of that slide's patches. No patch keeps its full-precision features, as the sample's do in use.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.bags import LUNG, SCENARIOS, load_patches, split_patches
from benchmarks.models import train
from tpmil.features.encoder import Encoder
from tpmil.features.int8_calibration import SAMPLE, fit_int8, relative_errors
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.model.clam import import_clam
from tpmil.model.model import NEGATIVE
from tpmil.training.parallel import one_thread

DATA = Path(os.environ["TPMIL_TEST_DATA"])
SCENARIO, SLIDES, PATCHES = SCENARIOS["10-80%"], 10, 120


def read(paths):
    return np.stack([Image.open(path).convert("RGB") for path in paths])


def both(paths, recipe):
    """Features in fp32, and in int8 or None if that stepped back."""
    patches = read(paths)
    with ThreadPoolExecutor(1) as pool:
        _, twin = fit_int8(Encoder(recipe, device="cpu", precision="int8"), patches[:SAMPLE], pool)
    exact = Encoder(recipe, device="cpu", precision="fp32")
    batches = np.array_split(patches, len(patches) // 4)
    return torch.cat(list(map(exact, batches))), twin and torch.cat(list(map(twin, batches)))


def compare(title, slides, network):
    kept = [(exact, fast) for exact, fast in slides if fast is not None]
    print(f"{title}: int8 stepped back on {len(slides) - len(kept)} of {len(slides)} slides")
    exact, fast = (torch.cat(side) for side in zip(*kept, strict=True))
    errors = relative_errors(fast, exact)
    print(f"  features move by {errors.mean():.2%} on average, {errors.max():.2%} at most")
    print(f"  patches within 5%: {(errors < 0.05).float().mean():.2%} of {len(errors)}")
    if len(network.prototypes):
        before, after = (network.distances(network.project(f)).argmin(1) for f in (exact, fast))
        print(f"  nearest prototype the same: {(before == after).float().mean():.2%}")
    answers = torch.stack([torch.stack([network(f).logits.softmax(0) for f in s]) for s in kept])
    print(f"  slide probabilities move by {answers.diff(dim=1).abs().max():.4f} at most")


def lung_slides():
    """Mixtures of source images that the network has not seen."""
    paths, patches = np.array(sorted(DATA.glob("lung_patches/*/*.jpg"))), load_patches("lung")
    unseen = np.isin(patches.sources, split_patches(SCENARIO, 0)[1].sources)
    rng = np.random.default_rng(0)
    for number in range(SLIDES):
        tumour = round(PATCHES * rng.uniform(0.1, 0.8))
        chosen = [
            rng.choice(paths[unseen & (patches.classes == name)], count, replace=False)
            for name, count in ((LUNG[number % 2], tumour), (NEGATIVE, PATCHES - tumour))
        ]
        yield both(rng.permutation(np.concatenate(chosen)), DEFAULT_RECIPE)


if __name__ == "__main__":
    with one_thread():
        network = train(split_patches(SCENARIO, 0)[0], SCENARIO, 0, kind="whole").network
        compare("Lung patches", list(lung_slides()), network)
        cptac = sorted(DATA.glob("clam_cptac/patches/*.png"))
        compare("CPTAC patches, under that model", [both(cptac, DEFAULT_RECIPE)], network)
        (checkpoint,) = DATA.glob("clam_cptac/*.pt")
        clam = import_clam(checkpoint, ("LUAD", "LSCC"), replace(DEFAULT_RECIPE, input_size=256))
        compare("CPTAC patches, under CLAM's", [both(cptac, clam.recipe)], clam.network)
