"""A slide as the model sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from tpmil.features.recipe import Recipe
from tpmil.slides.coordinates import point_codes
from tpmil.slides.grid import PatchGrid


@dataclass(frozen=True)
class Bag:
    """One feature vector per patch: `features` is float32 [M, D], in the order of `grid`.

    `grid` is None where a feature file does not say where its patches lie. `lost` counts the
    patches that could not be read, and `precision` is what the encoder computed in. If the bag is
    only a sample, `sampled_from` is the number of patches in the whole slide, and otherwise 0.

    The rest is known only of features that TPMIL made. `slide_key`, `slide_place`,
    `slide_modified` and `slide_checksum` identify the slide's file. `tissue_version` is the version
    of tissue detection whose every patch, or whose even sample, is here, and 0 if some may be
    missing. `inked` counts the patches that were left out as ink, unless it `keeps_ink`. `scan_x`
    and `scan_y` are the scanned area's origin. `path` is the file that holds exactly this bag.
    """

    slide_id: str
    features: torch.Tensor
    grid: PatchGrid | None = None
    recipe: Recipe = field(default_factory=Recipe)
    lost: int = 0
    precision: str = ""
    synthetic: bool = False
    slide_key: str = ""
    slide_place: str = ""
    slide_modified: int = -1
    slide_checksum: int = 0
    tissue_version: int = 0
    encoding_version: int = 1
    inked: int = 0
    keeps_ink: bool = False
    sampled_from: int = 0
    scan_x: int = 0
    scan_y: int = 0
    path: Path | None = None

    def __len__(self) -> int:
        return len(self.features)

    def select(self, rows: NDArray[np.intp]) -> "Bag":
        """The bag of these patches, in this order."""
        assert self.grid is not None
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(self, features=self.features[rows], grid=self.grid[rows], path=None)


def joined(bags: Sequence[Bag]) -> Bag:
    """The first bag with the patches of the others too, which are of the same slide."""
    first, grids = bags[0], [bag.grid for bag in bags if bag.grid]
    if len(bags) == 1:
        return first
    grid = PatchGrid(np.concatenate([each.coords for each in grids]), grids[0].size)
    whole = replace(first, features=torch.cat([bag.features for bag in bags]), grid=grid, path=None)
    return whole.select(point_codes(grid.coords).argsort())
