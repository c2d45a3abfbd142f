"""A device's features, probabilities and training against the CPU's in fp32."""

import os
from dataclasses import dataclass, replace
from tempfile import mkdtemp

import numpy as np
import pandas as pd
import torch

import tpmil
from tpmil.demo.cohort import draw_slide
from tpmil.demo.masks import SUBTYPES
from tpmil.features.files import read_bag, write_bag
from tpmil.features.int8_calibration import relative_errors
from tpmil.progress import ignore_progress

CLASSES = SUBTYPES[:2]
_FEATURE_LIMITS = {"fp32": 0.002, "fp16": 0.01, "bf16": 0.03}
_BAGS, _BAG_PATCHES = 40, 32


@dataclass(frozen=True)
class Difference:
    what: str
    size: float
    limit: float

    @property
    def agrees(self):
        return self.size <= self.limit  # NaN does not.


def afresh(function, *inputs, folder, **options):
    """Call a command with an empty cache and output folder, so that nothing is reused."""
    os.environ["TPMIL_HOME"] = home = mkdtemp(dir=folder)
    out = folder / home / "out"
    result = function(*inputs, out, **options, progress=ignore_progress)
    if isinstance(result, pd.DataFrame) and (failed := result[result.status == "failed"]).size:
        raise RuntimeError(failed.message.iloc[0])
    return result, out


def draw_slides(folder, seed, size):
    paths = [folder / f"{seed}-{number}.tiff" for number in range(len(CLASSES))]
    for number, (path, label) in enumerate(zip(paths, CLASSES, strict=True)):
        draw_slide(path, label, (seed, number), size=size, tumour_share=0.7)
    return paths


def extracted(slides, folder, **options):
    _, out = afresh(tpmil.extract, slides, folder=folder, **options)
    return [read_bag(out / f"{slide.stem}.h5") for slide in slides]


def compare_features(title, slides, exact, folder, **options):
    """The largest relative error of any patch, in each precision."""
    theirs = torch.cat([bag.features for bag in exact])
    for precision in "auto", "fp32":
        bags = extracted(slides, folder, precision=precision, **options)
        errors = relative_errors(torch.cat([bag.features for bag in bags]), theirs)
        obtained = bags[0].precision
        what = f"{title} in {obtained}: features of {len(errors)} patches"
        yield Difference(what, float(errors.max()), _FEATURE_LIMITS[obtained])
        if obtained == "fp32":
            break


def write_cohort(sources, folder, rng):
    """Bags of patches from one slide of each class. Returns their folder and their label sheet."""
    labels = {f"bag-{number}": number % len(CLASSES) for number in range(_BAGS)}
    for name, label in labels.items():
        rows = rng.permutation(len(sources[label]))[:_BAG_PATCHES]
        bag = replace(sources[label].select(np.sort(rows)), slide_key=name)
        write_bag(bag, folder / "bags" / f"{name}.h5")
    sheet = pd.DataFrame({"slide_id": list(labels), "label": np.take(CLASSES, [*labels.values()])})
    sheet.to_csv(folder / "labels.csv", index=False)
    return folder / "bags", folder / "labels.csv"


def compare_training(cohort, folder, device):
    """The devices draw different dropout masks, so they agree only as two seeds would.

    Returns the difference, and the CPU's run.
    """
    options = {"folder": folder, "folds": 2, "epochs": 3, "workers": 1}
    (_, ours), (run, theirs) = (
        afresh(tpmil.train, *cohort, device=each, **options) for each in (device, "cpu")
    )
    tables = (pd.read_csv(out / "predictions.csv") for out in (ours, theirs))
    what = f"Training: mean of {_BAGS} held-out probabilities"
    return Difference(what, float(_gaps(*tables).mean()), 0.02), run


def compare_probabilities(slides, run, folder, weights, device):
    options = {"folder": folder, "model": run, "weights": weights}
    ours, _ = afresh(tpmil.predict, slides, device=device, **options)
    theirs, _ = afresh(tpmil.predict, slides, device="cpu", precision="fp32", **options)
    what = f"Probabilities of {len(slides)} new slides"
    return Difference(what, float(_gaps(ours, theirs).max()), 0.02)


def _gaps(*tables):
    ours, theirs = (table.set_index("slide_id")[f"p_{CLASSES[0]}"] for table in tables)
    return (ours - theirs).abs().to_numpy()
