"""How far a model's prototype maps can be trusted, judged from slide labels alone."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from tpmil.analysis.evidence import composition
from tpmil.analysis.scoring import Analysis
from tpmil.model.model import NEGATIVE

_SENTENCES = {
    "main_is_label": "The map's main subtype is the label on {:.0%} of tumour slides.",
    "main_is_prediction": "It is the predicted subtype on {:.0%} of the slides called tumour.",
    "no_tumour": "The map shows no tumour at all on {:.1%} of tumour slides.",
    "wrong_subtype_area": "On average, {:.0%} of a map's tumour area is given to a wrong subtype.",
    "tumour_on_normal": "On normal slides, {:.1%} of the area is shown as tumour.",
}


def judge_map(analysis: Analysis, label: str) -> dict[str, float]:
    """Those of the measures that apply to this slide. A model without prototypes has none."""
    areas = composition(analysis)
    if not areas:
        return {}
    negative, tumour = areas.pop(NEGATIVE), sum(areas.values())
    main = max(areas, key=areas.__getitem__) if tumour else None
    found = {}
    if analysis.likeliest in areas:
        found["main_is_prediction"] = float(main == analysis.likeliest)
    if label not in areas:
        return found | {"tumour_on_normal": tumour / (tumour + negative)}
    if tumour:
        found["wrong_subtype_area"] = 1 - areas[label] / tumour
    return found | {"main_is_label": float(main == label), "no_tumour": float(not tumour)}


def map_metrics(slides: pd.DataFrame) -> dict[str, float]:
    """Each measure's mean over the slides that it applies to, from rows of `judge_map`."""
    means = slides.reindex(columns=list(_SENTENCES)).astype(float).mean()
    return means.dropna().to_dict()


def describe_maps(metrics: Mapping[str, Any]) -> Iterator[str]:
    """Sentences on the maps of a run, from its metrics.json. Runs of 0.1.0 have none."""
    for name, value in metrics.get("maps", {}).items():
        yield _SENTENCES[name].format(value)
