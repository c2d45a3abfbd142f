"""The layer that shows where a prototype map and a reader's outlines differ."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tpmil.analysis.scoring import Analysis
from tpmil.annotations.annotation import Annotation, prototype_name
from tpmil.annotations.patches import UNMARKED
from tpmil.evaluation.outlines import patch_truth
from tpmil.model.model import NEGATIVE, Model
from tpmil.render.colours import palette
from tpmil.render.layers import Layer
from tpmil.render.wording import percent

KEY, TITLE = "comparison", "Map against outlines"
_KINDS = {
    "They agree": "#009E73",
    "Missed by the map": "#0072B2",
    "Another class on the map": "#D55E00",
    "On the map, not outlined": "#F0E442",
}


def comparison_layer(analysis: Analysis, model: Model, regions: Sequence[Annotation]) -> Layer:
    """A patch has the class that covers over half of it, as in the scores by patch."""
    assert analysis.grid is not None
    names, known = analysis.prototypes, (*model.classes, *analysis.prototypes)
    named = [replace(r, name=prototype_name(r.name, known, model.normal_class)) for r in regions]
    truth, mapped = patch_truth(named, analysis.grid, names), analysis.nearest
    is_outlined, is_other = truth >= 0, np.array(names)[mapped] == NEGATIVE
    kinds = [
        truth == mapped,
        is_outlined & is_other,
        is_outlined,
        (truth == UNMARKED) & ~is_other & (NEGATIVE in names),
    ]
    caption = "No outline of one of the model’s classes covers over half of a patch."
    if count := is_outlined.sum():
        caption = f"They agree on {percent(kinds[0].sum() / count)} of the outlined patches."
    levels = np.select(kinds, list(range(len(kinds))), len(kinds)).astype(np.uint8)
    colours = palette([*_KINDS.values(), "#00000000"])
    return Layer(KEY, TITLE, caption, levels, colours, names=tuple(_KINDS))
