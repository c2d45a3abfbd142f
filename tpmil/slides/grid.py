"""The patches of a slide: where they lie, and in which order to read them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from tpmil.errors import NoTissue, TooCoarse, TPMILError
from tpmil.slides.coordinates import Box, find_points, from_scan, point_codes
from tpmil.slides.masks import Mask
from tpmil.slides.scale import TOLERANCE
from tpmil.slides.slide import Slide
from tpmil.slides.tissue import find_tissue

MIN_TISSUE = 0.25
MAX_INK = 0.35
MAX_ENLARGEMENT = 2.2
"""A 10× scan may serve a 20× model; anything coarser lacks the detail that it learned from."""
MAX_PATCHES = 500_000
_MAX_CELLS = 20 * MAX_PATCHES
_AREA_CELLS = 8  # Along a side of a patch. Areas are exact for overlaps in eighths.
# TRIDENT takes a scan for the first of these powers whose µm/px it lies below.
_NOMINAL_POWERS = (0.16, 80), (0.2, 60), (0.3, 40), (0.6, 20), (1.2, 10), (2.4, 5)


@dataclass(frozen=True)
class PatchGrid:
    """Squares of `size` level-0 pixels, whose top-left x and y are `coords` [M, 2]."""

    coords: NDArray[np.int64]
    size: int

    def __len__(self) -> int:
        return len(self.coords)

    def __getitem__(self, rows: slice | NDArray[np.bool_ | np.intp]) -> "PatchGrid":
        return PatchGrid(self.coords[rows], self.size)

    def rows_of(self, other: "PatchGrid") -> NDArray[np.intp]:
        """For each of the other's patches, its row in this grid, or −1."""
        if other.size != self.size or not len(self):
            return np.full(len(other), -1)
        return find_points(other.coords, self.coords)

    def box(self, index: int) -> Box:
        x, y = self.coords[index].tolist()
        return Box(x, y, self.size, self.size)

    def areas(self) -> NDArray[np.float32]:
        """Each patch's own area, counted in patches. Where patches overlap, they share the spot."""
        cells, rest = np.divmod(self.coords - self.coords[0], self.size)
        split = _AREA_CELLS if rest.any() else 1
        corners = split * cells + np.rint(split * rest / self.size).astype(np.int64)
        steps = np.indices((split, split)).reshape(2, -1).T
        codes = point_codes(corners)[:, None] + point_codes(steps)
        _, cell, covering = np.unique(codes, return_inverse=True, return_counts=True)
        return (1 / covering)[cell].mean(1, dtype=np.float32)

    def coarse_to_fine(self) -> NDArray[np.intp]:
        """An order whose first patches, however few, are spread over all the tissue.

        A quarter of the patches come first, so that each piece of tissue gets its share. The rest
        follow in raster order, which reuses tiles.
        """
        if not len(self):
            return np.empty(0, np.intp)
        spaced, rest = np.split(self._ever_closer(), [math.ceil(len(self) / 4)])
        return np.concatenate([spaced, rest[np.lexsort(self._cells()[:, rest])]])

    def sample(self, count: int | None) -> NDArray[np.intp]:
        """The rows of `count` evenly spread patches, or of all. It holds every smaller sample."""
        return np.sort(self._ever_closer()[:count])

    def _ever_closer(self) -> NDArray[np.intp]:
        """Every row, at ever closer spacing along a Z-order curve."""
        columns, rows = self._cells()
        along_curve = np.argsort(_spread_bits(columns) | _spread_bits(rows) << 1, kind="stable")
        return along_curve[np.argsort(_reverse_bits(np.arange(len(self))))]

    def _cells(self) -> NDArray[np.int64]:
        return ((self.coords - self.coords.min(axis=0)) // self.size).T


@dataclass(frozen=True)
class Patches:
    """The patches to analyse, and how many more there would be with `keep_ink`."""

    grid: PatchGrid
    inked: int


def find_patches(
    slide: Slide,
    mpp: float,
    patch_size: int,
    keep_ink: bool = False,
    magnification: float | None = None,
) -> Patches:
    """The tissue patches, in raster order, for a model that sees `patch_size` pixels at `mpp`."""
    size = patch_side(slide, mpp, patch_size, magnification)
    too_many = TPMILError(
        f"{slide.path.name} is too large for the limit of {MAX_PATCHES:,} patches: check that "
        f"its scale of {slide.mpp:.4g} µm/px is right."
    )
    if slide.bounds.width * slide.bounds.height > _MAX_CELLS * size**2:
        raise too_many
    tissue = find_tissue(slide)
    kept = with_ink = _share(tissue.with_ink, tissue.bounds, size) >= MIN_TISSUE
    if tissue.ink.any() and not keep_ink:
        enough = _share(tissue.mask, tissue.bounds, size) >= MIN_TISSUE
        kept = enough & (_share(tissue.ink, tissue.bounds, size) <= MAX_INK)
    inked = int((with_ink & ~kept).sum())
    rows, columns = np.nonzero(kept)
    if len(rows) == 0 and inked:
        raise NoTissue(
            f"No tissue was found on {slide.path.name}: everything on it was left out as ink.",
            "If it is tissue, pass --keep-ink.",
        )
    if len(rows) == 0:
        raise NoTissue(f"No tissue was found on {slide.path.name}.")
    if len(rows) > MAX_PATCHES:
        raise too_many
    coords = from_scan(np.column_stack([columns, rows]) * size, slide.bounds)
    return Patches(PatchGrid(coords, size), inked)


def patch_side(
    slide: Slide, mpp: float, patch_size: int, magnification: float | None = None
) -> int:
    """A patch's side in level-0 pixels. With a `magnification`, it is the one TRIDENT cuts."""
    scanned = slide.require_mpp()
    power = next((power for below, power in _NOMINAL_POWERS if scanned < below), None)
    downsample = power / magnification if power and magnification else mpp / scanned
    if downsample * MAX_ENLARGEMENT < 1:
        given = "was given a scale of" if slide.corrections.mpp else "was scanned at"
        raise TooCoarse(
            f"{slide.path.name} {given} {slide.mpp:.4g} µm/px, which is too coarse for a model "
            f"that works at {mpp:.4g} µm/px."
        )
    if magnification:
        return round(patch_size * downsample)
    # Whole numbers too, so that the grid is the same whether or not the pyramid has that level.
    for exact in (*slide.downsamples, round(downsample)):
        if math.isclose(exact, downsample, rel_tol=TOLERANCE):
            return round(patch_size * exact)
    return max(1, round(patch_size * downsample))


def _share(mask: Mask, bounds: Box, size: int) -> NDArray[np.float64]:
    """The part of each cell of the grid that the mask covers, [rows, columns]."""
    # Interpolating a summed-area table counts the mask pixels that a cell covers in part.
    sums = np.asarray(cv2.integral(mask.astype(np.uint8)))
    cell_area = 1.0
    for length in (bounds.height, bounds.width):
        count = len(sums) - 1
        step = size * count / length
        edges = np.minimum(np.arange(-(-length // size) + 1) * step, count)
        below = np.minimum(edges.astype(int), count - 1)
        at_edges = sums[below] + (sums[below + 1] - sums[below]) * (edges - below)[:, None]
        sums = np.diff(at_edges, axis=0).T
        cell_area *= step
    return np.divide(sums, cell_area, dtype=np.float64)


def _spread_bits(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Bit i moved to bit 2i."""
    return np.sum([(values >> bit & 1) << 2 * bit for bit in range(24)], axis=0)


def _reverse_bits(values: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.sum([(values >> bit & 1) << 23 - bit for bit in range(24)], axis=0)
