"""Cohorts of bags, mixed from patches whose true classes are known.

The lung patches are encoded once, and kept in TPMIL's cache folder.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from tpmil.annotations.annotation import Annotation
from tpmil.annotations.shapes import of_patches
from tpmil.cohort.cohort import Cohort, gather_cohort
from tpmil.cohort.sheets import Sheet
from tpmil.features.bag import Bag
from tpmil.features.encoder import Encoder
from tpmil.features.files import write_bag
from tpmil.files import cache_dir, replacing
from tpmil.model.model import NEGATIVE
from tpmil.slides.grid import PatchGrid

LUNG = "adenocarcinoma", "squamous"
COLON = "adenocarcinoma", "serrated", "tubular", "villous"
ANY_TUMOUR, NORMAL = "tumour", "normal"
TEST_SHARE = 0.3


@dataclass(frozen=True)
class Patches:
    """Features [N, D], with each patch's true class and the image or slide that it is from."""

    features: np.ndarray
    classes: np.ndarray
    sources: np.ndarray

    def where(self, chosen: np.ndarray) -> "Patches":
        return Patches(self.features[chosen], self.classes[chosen], self.sources[chosen])


@dataclass(frozen=True)
class Scenario:
    """A cohort of bags. `tumour` and `size` are ranges, from which each bag draws its own."""

    labels: Sequence[str]
    tumour: tuple[float, float] = 0.1, 0.8
    size: tuple[int, int] = 40, 120
    bags: int = 120
    tissue: str = "lung"

    def own_patches(self, patches: Patches) -> Patches:
        """Those of this cohort's classes."""
        if ANY_TUMOUR in self.labels:
            classes = np.where(patches.classes == NEGATIVE, NEGATIVE, ANY_TUMOUR)
            return Patches(patches.features, classes, patches.sources)
        return patches.where(np.isin(patches.classes, [*self.labels, NEGATIVE]))


_LARGE, _SPARSE = (3000, 3000), (0.001, 0.005)
SCENARIOS = {
    "sparse carcinoma": Scenario((COLON[0], NORMAL), _SPARSE, _LARGE, tissue="colon"),
    "sparse, any tumour": Scenario((ANY_TUMOUR, NORMAL), _SPARSE, _LARGE, tissue="colon"),
    "colon 10-80%, large": Scenario(COLON, size=_LARGE, tissue="colon"),
    "colon 2-10%, large": Scenario(COLON, (0.02, 0.1), _LARGE, tissue="colon"),
    "colon 10-80%": Scenario(COLON, tissue="colon"),
    "colon 2-10%": Scenario(COLON, (0.02, 0.1), tissue="colon"),
    "10-80%": Scenario(LUNG),
    "60-98%": Scenario(LUNG, (0.6, 0.98)),
    "2-10%": Scenario(LUNG, (0.02, 0.1)),
    "normal slides": Scenario((*LUNG, NORMAL)),
    "tumour or normal": Scenario(("squamous", NORMAL)),
    "30 slides": Scenario(LUNG, bags=30),
    # Only a cohort this large trains on after the prototypes have settled.
    "500 slides, 60-98%": Scenario(LUNG, (0.6, 0.98), bags=500),
    "500 slides, 2-10%": Scenario(LUNG, (0.02, 0.1), bags=500),
}


def encode_lung_patches() -> Patches:
    paths = sorted(Path(os.environ["TPMIL_TEST_DATA"], "lung_patches").glob("*/*.jpg"))
    encoder = Encoder()
    features = [encoder(np.array(Image.open(path).convert("RGB"))[None]) for path in paths]
    classes = [path.parent.name if path.parent.name in LUNG else NEGATIVE for path in paths]
    sources = [f"{path.parent.name}/{path.name.split('_')[0]}" for path in paths]
    return Patches(torch.cat(features).numpy(), np.array(classes), np.array(sources))


def colon_patches(part: str) -> Patches:
    """The data names no slides, so each patch counts as a source of its own."""
    data = np.load(Path(os.environ["TPMIL_TEST_DATA"], "colon_patches.npz"))
    classes = np.where(data["label"] == NORMAL, NEGATIVE, data["label"])
    patches = Patches(data["features"].astype(np.float32), classes, np.arange(len(classes)))
    return patches.where(data["part"] == part)


@cache
def load_patches(tissue: str) -> Patches:
    if tissue == "colon":
        return colon_patches("main")
    path = cache_dir() / "benchmarks" / "lung_patches.npz"
    if not path.exists():
        patches = encode_lung_patches()
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **vars(patches))
    return Patches(**np.load(path))


def split_patches(scenario: Scenario, seed: int) -> tuple[Patches, Patches]:
    """Patches to train and to test on. No source image or slide gives patches to both."""
    patches, rng = load_patches(scenario.tissue), np.random.default_rng(seed)
    tested = []
    for name in np.unique(patches.classes):
        sources = np.unique(patches.sources[patches.classes == name])
        tested += list(rng.permutation(sources)[: round(TEST_SHARE * len(sources))])
    patches = scenario.own_patches(patches)
    is_tested = np.isin(patches.sources, tested)
    return patches.where(~is_tested), patches.where(is_tested)


def mix_bags(patches: Patches, scenario: Scenario, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each bag's label, and its patches as indices into `patches`."""
    rng = np.random.default_rng(seed)
    for number in range(scenario.bags):
        label = scenario.labels[number % len(scenario.labels)]
        size = rng.integers(*scenario.size, endpoint=True)
        tumour = 0 if label == NORMAL else max(1, round(size * rng.uniform(*scenario.tumour)))
        chosen = [
            rng.choice(np.flatnonzero(patches.classes == name), count)
            for name, count in ((label, tumour), (NEGATIVE, size - tumour))
        ]
        yield label, np.concatenate(chosen)


def lay_out(name: str, patches: Patches) -> tuple[Bag, tuple[Annotation, ...]]:
    """The patches as a slide, in rows of 100, with a region over those of each class."""
    row, column = np.divmod(np.arange(len(patches.classes)), 100)
    grid = PatchGrid(256 * np.column_stack([column, row]), 256)
    regions = (
        Annotation(of_patches(grid[patches.classes == each]), str(each))
        for each in np.unique(patches.classes)
    )
    return Bag(name, torch.from_numpy(patches.features), grid), tuple(regions)


def mix_cohort(
    patches: Patches, scenario: Scenario, seed: int, folder: Path, marked: int = 0
) -> Cohort:
    """The first `marked` bags of each label have their tumour and their other tissue outlined."""
    rows, regions = [], {}
    for number, (label, chosen) in enumerate(mix_bags(patches, scenario, seed)):
        if number < marked * len(scenario.labels):
            bag, regions[bag.slide_id] = lay_out(f"bag{number}", patches.where(chosen))
            write_bag(bag, folder / f"bag{number}.h5")
        else:
            torch.save(torch.from_numpy(patches.features[chosen]), folder / f"bag{number}.pt")
        rows.append({"slide_id": f"bag{number}", "case_id": f"bag{number}", "label": label})
    normal = NORMAL if NORMAL in scenario.labels else None
    sheet, scratch = Sheet(pd.DataFrame(rows), {}), folder / ".scratch"
    return gather_cohort(
        folder, sheet, normal, scratch=scratch, find_regions=lambda *_: (regions, [])
    )
