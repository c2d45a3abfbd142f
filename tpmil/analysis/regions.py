"""What a model makes of one region of a slide."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tpmil.analysis.scoring import Analysis, pooled_answer
from tpmil.annotations.annotation import IGNORE, Annotation
from tpmil.annotations.patches import ignored, overlaps
from tpmil.model.model import Model


@dataclass(frozen=True)
class RegionFigures:
    """Each patch counts by the part of it that the region covers.

    `area` is the region's own, in mm², and `analysed` is the share of it that lies on patches.
    `composition` splits that part by nearest prototype. `attention` is its share of the slide's,
    and `relative_attention` its mean as a multiple of the slide's. `without` has the probabilities
    that ignoring the region would give. It is None if there is no verdict, or no patch is left.
    """

    area: float | None
    analysed: float
    composition: dict[str, float]
    attention: float
    relative_attention: float
    without: dict[str, float] | None


def region_figures(
    region: Annotation,
    annotations: Sequence[Annotation],
    analysis: Analysis,
    model: Model,
    mpp: float | None,
) -> RegionFigures:
    """`annotations` are the slide's: beside an Ignore region, this one may complete a patch."""
    grid, area = analysis.grid, region.area(mpp) if mpp else None
    if grid is None:
        return RegionFigures(area, 0, {}, 0, 0, None)
    # An Ignore region still touches the patches around it, which say nothing of what it hides.
    shares = np.zeros(len(grid)) if region.name == IGNORE else overlaps(region.shape, grid)
    covered, attention = shares * analysis.areas, float(shares @ analysis.attention)
    composition, without = {}, None
    if analysis.prototypes and covered.any():
        parts = np.bincount(analysis.nearest, covered / covered.sum(), len(analysis.prototypes))
        composition = dict(zip(analysis.prototypes, parts.tolist(), strict=True))
    kept = ~ignored([*annotations, replace(region, name=IGNORE)], grid)
    if analysis.prediction and analysis.borrowed is None and kept.any():
        chances, _ = pooled_answer(analysis.scores[kept], analysis.patch_logits[kept], model)
        without = dict(zip(analysis.classes, chances.tolist(), strict=True))
    analysed = min(1, float(covered.sum()) * grid.size**2 / region.shape.area)
    relative = attention * len(analysis) / float(shares.sum()) if shares.any() else 0
    return RegionFigures(area, analysed, composition, attention, relative, without)
