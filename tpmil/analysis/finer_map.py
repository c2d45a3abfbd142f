"""Finer maps, from patches that overlap those of the slide's grid.

Each patch is split into cells, and a shifted patch starts at each cell's corner if it lies wholly
on the slide's patches, so that it holds no glass or ink that they leave out. A cell takes the mean
of all the patches that cover it. None of this enters the slide's prediction or its hotspots.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from tpmil.analysis.scoring import Analysis
from tpmil.errors import check_option
from tpmil.slides.coordinates import find_points, point_codes
from tpmil.slides.grid import PatchGrid

OVERLAPS = 0.5, 0.75


@dataclass(frozen=True)
class ScoredPatches:
    """Patches with their values, as an `Analysis` has them."""

    grid: PatchGrid
    scores: NDArray[np.float32]
    distances: NDArray[np.float32]
    patch_logits: NDArray[np.float32]

    @classmethod
    def of(cls, analysis: Analysis) -> "ScoredPatches":
        assert analysis.grid is not None
        return cls(analysis.grid, analysis.scores, analysis.distances, analysis.patch_logits)

    def __getitem__(self, rows: slice) -> "ScoredPatches":
        return ScoredPatches(
            self.grid[rows], self.scores[rows], self.distances[rows], self.patch_logits[rows]
        )

    def __add__(self, other: "ScoredPatches") -> "ScoredPatches":
        return ScoredPatches(
            PatchGrid(np.concatenate([self.grid.coords, other.grid.coords]), self.grid.size),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.distances, other.distances]),
            np.concatenate([self.patch_logits, other.patch_logits]),
        )


@dataclass(frozen=True)
class FinerMap:
    """The cells of some of a slide's `patches`: patch by patch, and row by row within each."""

    overlap: float
    patches: NDArray[np.intp]
    cells: PatchGrid
    classes: tuple[str, ...]
    prototypes: tuple[str, ...]
    relative_attention: NDArray[np.float64]  # As a multiple of the slide's own average.
    distances: NDArray[np.float32]
    relative_evidence: NDArray[np.float64]
    method: str


def cells_across(overlap: float) -> int:
    """How many cells lie along a patch's side."""
    check_option("overlap", overlap, OVERLAPS)
    return round(1 / (1 - overlap))


class CellLattice:
    """The cells of a grid's patches, and the patches, shifted or not, that cover them."""

    def __init__(self, grid: PatchGrid, overlap: float) -> None:
        self._grid, self._overlap, self._split = grid, overlap, cells_across(overlap)
        # Counted in parts of a pixel, corners are exact whatever the patch's size.
        steps = grid.size * np.indices((self._split, self._split))[::-1].reshape(2, -1).T
        corners = (self._split * grid.coords[:, None] + steps).reshape(-1, 2)
        _, first, own = np.unique(point_codes(corners), return_index=True, return_inverse=True)
        corners = corners[first]
        self._corners = corners // self._split
        # The cells of each of the grid's patches; and of each patch that starts at a cell's corner.
        self._own = own.reshape(len(grid), -1)
        found = [find_points(corners + step, corners).astype(np.int32) for step in steps]
        covered = np.stack(found, 1)
        self._covered = covered[(covered >= 0).all(1)]
        self._starts = self._corners[self._covered[:, 0]]

    def missing(self, known: PatchGrid, patches: NDArray[np.intp] | None = None) -> PatchGrid:
        """What is still to encode, in raster order, for the cells of these patches or of all."""
        wanted = np.zeros(len(self._corners), bool)
        wanted[self._own if patches is None else self._own[patches]] = True
        due = wanted[self._covered].any(1) & (find_points(self._starts, known.coords) < 0)
        return PatchGrid(self._starts[due], self._grid.size)

    def whole_map(self, analysis: Analysis, known: ScoredPatches) -> FinerMap | None:
        """As the viewer shows it: the cells of a patch that is not refined keep its own values.

        It is None if no shifted patch has gone into it.
        """
        part, each = self.finer_map(analysis, known), self._own.shape[1]
        cells = (each * part.patches[:, None] + np.arange(each)).ravel()
        relative, distances = (
            analysis.relative_attention.repeat(each),
            analysis.distances.repeat(each, 0),
        )
        same = np.allclose(relative[cells], part.relative_attention)
        if same and np.allclose(distances[cells], part.distances):
            return None
        relative[cells], distances[cells] = part.relative_attention, part.distances
        evidence = analysis.relative_evidence.repeat(each, 0)
        evidence[cells] = part.relative_evidence
        return replace(
            part,
            patches=np.arange(len(analysis)),
            cells=PatchGrid(self._corners[self._own.ravel()], part.cells.size),
            relative_attention=relative,
            distances=distances,
            relative_evidence=evidence,
        )

    def finer_map(self, analysis: Analysis, known: ScoredPatches) -> FinerMap:
        """Of the patches for which nothing is missing. `known` includes the analysis's own."""
        rows = find_points(self._starts, known.grid.coords)
        unfinished = np.zeros(len(self._corners), bool)
        unfinished[self._covered[rows < 0]] = True
        patches = np.flatnonzero(~unfinished[self._own].any(1))
        cells, covered, rows = self._own[patches].ravel(), self._covered[rows >= 0], rows[rows >= 0]

        # Against the slide's own softmax, so that 1× means the same on both maps.
        average = logsumexp(analysis.scores.astype(np.float64)) - np.log(len(analysis))
        relative = np.exp(known.scores.astype(np.float64) - average)
        evidence = analysis.evidence_of(relative, known.patch_logits)
        values = np.column_stack([np.ones(len(relative)), relative, known.distances, evidence])[
            rows
        ]
        sums = np.zeros((len(self._corners), values.shape[1]))
        for column in covered.T:  # No cell comes twice in a column.
            sums[column] += values
        means = sums[cells, 1:] / sums[cells, :1]
        attention, distances, evidence = np.split(means, [1, 1 + len(analysis.prototypes)], 1)
        return FinerMap(
            self._overlap,
            patches,
            PatchGrid(self._corners[cells], -(-self._grid.size // self._split)),
            analysis.classes,
            analysis.prototypes,
            attention[:, 0],
            distances.astype(np.float32),
            evidence,
            analysis.method,
        )
