"""What the prototypes stand for, across many slides."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from tpmil.analysis.evidence import best_spaced_patches
from tpmil.analysis.scoring import Analysis
from tpmil.model.model import Model

GALLERY = 12
_SAMPLE = 6000
# A patch is borderline within this share of the way from the boundary to either prototype.
_BORDER = 0.25
# Among fewer slides, it says little that one of them has most of a prototype's patches.
_SLIDES_TO_COMPARE = 4


@dataclass(frozen=True)
class PrototypeSummary:
    """`areas` [S, P] is how much of each of `slides` lies nearest to each prototype.

    `examples` has rows of (prototype, rival, slide, patch, merit): a rival of −1 marks a patch
    close to its prototype, and any other a patch between the two. `relative_attention` and
    `distances` are those of a sample of all the patches, equally many from each slide.
    `unfamiliar` slides give no examples, unless there are no others.
    """

    slides: NDArray[np.int64]
    areas: NDArray[np.float64]
    examples: NDArray[np.float64]
    relative_attention: NDArray[np.float64]
    distances: NDArray[np.float32]
    unfamiliar: int
    notes: tuple[str, ...] = ()

    @property
    def borders(self) -> list[tuple[int, int]]:
        """The pairs of prototypes that have borderline patches."""
        return sorted({(int(a), int(b)) for a, b in self.examples[:, :2].tolist() if b >= 0})

    @property
    def shares(self) -> NDArray[np.float64]:
        """Each slide's composition [S, P]."""
        return self.areas / self.areas.sum(1, keepdims=True)

    def sole_slide(self, prototype: int) -> int | None:
        """The slide that has over nine tenths of this prototype, if all were of one size."""
        shares = self.shares[:, prototype]
        if len(shares) < _SLIDES_TO_COMPARE or shares.max() <= 0.9 * shares.sum():
            return None
        return int(self.slides[shares.argmax()])

    def gallery(self, prototype: int, rival: int = -1) -> list[tuple[int, int]]:
        """The best (slide, patch) pairs: two from every slide before a third from any."""
        rows = pd.DataFrame(self.examples, columns=["own", "rival", "slide", "patch", "merit"])
        rows = rows[(rows.own == prototype) & (rows.rival == rival)]
        rows = rows.sort_values("merit", ascending=False)
        rows = rows.assign(round=rows.groupby("slide").cumcount() // 2)
        best = rows.sort_values("round", kind="stable").head(GALLERY)
        return [(int(row.slide), int(row.patch)) for row in best.itertuples()]


def prototype_distances(model: Model) -> NDArray[np.float32]:
    return torch.cdist(model.network.prototypes, model.network.prototypes).fill_diagonal_(0).numpy()


def summarise_prototypes(
    analyses: Iterable[tuple[int, Analysis, Model]], count: int
) -> PrototypeSummary:
    """`analyses` gives up to `count` slides one at a time, with its number and its model."""
    rng = np.random.default_rng(0)
    slides, areas, examples, attention, distances, unfamiliar = [], [], [], [], [], []
    for number, analysis, model in analyses:
        gaps = prototype_distances(model)
        slides.append(number)
        unfamiliar += [number] * analysis.unfamiliar
        areas.append(np.bincount(analysis.nearest, analysis.areas, len(gaps)))
        for own, rival, merit in _merits(analysis, gaps):
            examples += [
                (own, rival, number, i, merit[i])
                for i in best_spaced_patches(analysis, merit, GALLERY)
            ]
        pick = rng.permutation(len(analysis))[: max(1, _SAMPLE // count)]
        attention.append(analysis.relative_attention[pick])
        distances.append(analysis.distances[pick])
    rows = np.array(examples).reshape(-1, 5)
    return PrototypeSummary(
        np.array(slides),
        np.array(areas),
        rows if unfamiliar == slides else rows[~np.isin(rows[:, 2], unfamiliar)],
        np.concatenate(attention),
        np.concatenate(distances),
        len(unfamiliar),
    )


def _merits(
    analysis: Analysis, gaps: NDArray[np.float32]
) -> Iterable[tuple[int, int, NDArray[np.floating]]]:
    distances = analysis.distances
    nearest, pairs = analysis.nearest, np.sort(distances.argsort(1)[:, :2])
    for own in np.unique(nearest).tolist():
        yield own, -1, np.where(nearest == own, -distances[:, own], -np.inf)
    for code in np.unique(pairs @ [len(gaps), 1]).tolist():  # Only the pairs that occur.
        own, rival = divmod(code, len(gaps))
        off = np.abs(distances[:, own] ** 2 - distances[:, rival] ** 2) / gaps[own, rival] ** 2
        between = (pairs[:, 0] == own) & (pairs[:, 1] == rival) & (off < _BORDER)
        yield own, rival, np.where(between, -off, -np.inf)
