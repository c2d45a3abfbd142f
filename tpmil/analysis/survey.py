"""What the prototypes stand for, across many slides."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from tpmil.analysis.evidence import apart
from tpmil.analysis.result import Analysis
from tpmil.model.model import Model

GALLERY = 12
_SAMPLE = 6000
# A patch is borderline within this share of the way from the boundary to either prototype.
_BORDER = 0.25


@dataclass(frozen=True)
class Survey:
    """`counts` [S, P] is how many patches of each of `slides` lie nearest to each prototype.

    `examples` has rows of (prototype, rival, slide, patch, merit): a rival of −1 marks a patch
    close to its prototype, and any other a patch between the two. `relative_attention` and
    `distances` are those of a sample of all the patches, equally many from each slide.
    `unfamiliar` slides give no examples, unless there are no others.
    """

    slides: NDArray[np.int64]
    counts: NDArray[np.int64]
    examples: NDArray[np.float64]
    relative_attention: NDArray[np.float64]
    distances: NDArray[np.float32]
    unfamiliar: int

    def gallery(self, prototype: int, rival: int = -1) -> list[tuple[int, int]]:
        """The best (slide, patch) pairs. A slide gives a third only once all have given two."""
        rows = pd.DataFrame(self.examples, columns=["own", "rival", "slide", "patch", "merit"])
        rows = rows[(rows.own == prototype) & (rows.rival == rival)]
        rows = rows.sort_values("merit", ascending=False)
        rows = rows.assign(round=rows.groupby("slide").cumcount() // 2)
        best = rows.sort_values("round", kind="stable").head(GALLERY)
        return [(int(row.slide), int(row.patch)) for row in best.itertuples()]


def prototype_distances(model: Model) -> NDArray[np.float32]:
    return torch.cdist(model.network.prototypes, model.network.prototypes).fill_diagonal_(0).numpy()


def survey(analyses: Iterable[tuple[int, Analysis]], count: int, model: Model) -> Survey:
    """`analyses` gives up to `count` slides with their numbers, one at a time."""
    gaps, rng = prototype_distances(model), np.random.default_rng(0)
    slides, counts, examples, attention, distances, strange = [], [], [], [], [], []
    for number, analysis in analyses:
        slides.append(number)
        strange += [number] * analysis.unfamiliar
        counts.append(np.bincount(analysis.nearest, minlength=len(gaps)))
        for own, rival, merit in _merits(analysis, gaps):
            examples += [(own, rival, number, i, merit[i]) for i in apart(analysis, merit, GALLERY)]
        pick = rng.permutation(len(analysis))[: max(1, _SAMPLE // count)]
        attention.append(analysis.relative_attention[pick])
        distances.append(analysis.distances[pick])
    rows = np.array(examples).reshape(-1, 5)
    return Survey(
        np.array(slides),
        np.array(counts),
        rows if strange == slides else rows[~np.isin(rows[:, 2], strange)],
        np.concatenate(attention),
        np.concatenate(distances),
        len(strange),
    )


def _merits(
    analysis: Analysis, gaps: NDArray[np.float32]
) -> Iterable[tuple[int, int, NDArray[np.floating]]]:
    distances = analysis.distances
    first, second = np.sort(distances.argsort(1)[:, :2]).T
    for own in range(len(gaps)):
        yield own, -1, np.where(analysis.nearest == own, -distances[:, own], -np.inf)
        for rival in range(own + 1, len(gaps)):
            off = np.abs(distances[:, own] ** 2 - distances[:, rival] ** 2) / gaps[own, rival] ** 2
            between = (first == own) & (second == rival) & (off < _BORDER)
            yield own, rival, np.where(between, -off, -np.inf)
