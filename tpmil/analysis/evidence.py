"""Where on a slide the reasons for its prediction lie."""

import math

import numpy as np
from numpy.typing import NDArray

from tpmil.analysis.scoring import Analysis
from tpmil.model.model import NEGATIVE

_HOTSPOTS = 8


def hotspots(analysis: Analysis) -> list[int]:
    """The patches with most attention, each from another spot and none below the average."""
    relative = analysis.relative_attention
    return best_spaced_patches(analysis, np.where(relative > 0.999, relative, -np.inf), _HOTSPOTS)


def typical_patches(analysis: Analysis) -> dict[int, int]:
    """For each prototype that any patch lies nearest to, the closest of those patches."""
    closest_first = analysis.distances.min(1).argsort(kind="stable")
    if analysis.borrowed is not None:
        closest_first = closest_first[~analysis.borrowed[closest_first]]
    prototypes, first = np.unique(analysis.nearest[closest_first], return_index=True)
    return dict(zip(prototypes.tolist(), closest_first[first].tolist(), strict=True))


def numbered_spots(analysis: Analysis) -> dict[str, int]:
    """The patches to look at first, by their mark: hotspots, or else one for each prototype."""
    if analysis.gives_verdict:
        return {str(number): patch for number, patch in enumerate(hotspots(analysis), 1)}
    return {str(number + 1): patch for number, patch in typical_patches(analysis).items()}


def composition(analysis: Analysis) -> dict[str, float]:
    """The area that lies nearest to each prototype, in patches. Each spot counts once."""
    if not analysis.prototypes:
        return {}
    areas = np.bincount(analysis.nearest, analysis.areas, len(analysis.prototypes))
    return dict(zip(analysis.prototypes, areas.tolist(), strict=True))


def prototype_shares(analysis: Analysis) -> dict[str, float]:
    """Each prototype's part of the slide, which stands in place of a verdict."""
    areas = {} if analysis.gives_verdict else composition(analysis)
    return {name: area / sum(areas.values()) for name, area in areas.items()}


def map_favours(analysis: Analysis) -> str | None:
    """The prototype that the map points to, if that goes against the likeliest class."""
    areas = composition(analysis)
    if not areas:
        return None
    del areas[NEGATIVE]
    largest = max(areas, key=areas.__getitem__)
    if analysis.likeliest not in areas:  # Called normal, where a few stray patches are expected.
        return largest if areas[largest] >= 0.01 * analysis.areas.sum() else None
    if not areas[largest]:
        return NEGATIVE
    return largest if areas[largest] > areas[analysis.likeliest] else None


def is_flat(analysis: Analysis) -> bool:
    """Whether nearly every patch gets about the same attention."""
    low, high = np.quantile(analysis.relative_attention, [0.05, 1])
    return bool(high < 2 * low)


def best_spaced_patches(analysis: Analysis, merit: NDArray[np.floating], count: int) -> list[int]:
    """The best patch, then the best that is not near it, and so on. −∞ is never chosen."""
    if analysis.grid is None:
        best = np.argsort(-merit)[:count]
        return best[np.isfinite(merit[best])].tolist()
    cells = analysis.grid.coords / analysis.grid.size
    reach = max(2.5, math.sqrt(len(cells)) / 8)
    chosen: list[int] = []
    while len(chosen) < count and np.isfinite(merit.max()):
        chosen.append(int(merit.argmax()))
        merit = np.where(np.hypot(*(cells - cells[chosen[-1]]).T) < reach, -np.inf, merit)
    return chosen
