"""How far a model's prototype maps can be trusted, judged from slide labels alone."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from tpmil.analysis.evidence import composition
from tpmil.analysis.scoring import Analysis
from tpmil.model.model import NEGATIVE

_AREA = "area_"
_SENTENCES = {
    "main_is_label": "The map’s main subtype matches the label on {:.0%} of tumour slides.",
    "main_is_prediction": "It matches the prediction on {:.0%} of the slides called tumour.",
    "no_tumour": "The map shows no tumour at all on {:.1%} of tumour slides.",
    "wrong_subtype_area": "On average, {:.0%} of a map's tumour area is given to a wrong subtype.",
    "tumour_on_normal": "On normal slides, {:.1%} of the area is shown as tumour.",
}


def map_areas(analysis: Analysis) -> dict[str, float]:
    """The columns that `map_metrics` needs of a slide. A model without prototypes has none."""
    return {_AREA + name: area for name, area in composition(analysis).items()}


def map_metrics(slides: pd.DataFrame) -> dict[str, float]:
    """Each measure's mean over the slides that it applies to.

    `slides` has the columns `label` and `prediction`, and those of `map_areas`.
    """
    areas = slides.filter(regex=f"^{_AREA}").rename(columns=lambda name: name.removeprefix(_AREA))
    if areas.empty:
        return {}
    negative, tumour = areas.pop(NEGATIVE), areas.sum(axis=1)
    main = areas.idxmax(axis=1).where(tumour > 0)
    own = sum(areas[name].where(slides.label == name, 0) for name in areas)
    is_tumour, called_tumour = slides.label.isin(list(areas)), slides.prediction.isin(list(areas))
    measures = {
        "main_is_label": (main == slides.label)[is_tumour],
        "main_is_prediction": (main == slides.prediction)[called_tumour],
        "no_tumour": (tumour == 0)[is_tumour],
        "wrong_subtype_area": (1 - own / tumour)[is_tumour & (tumour > 0)],
        "tumour_on_normal": (tumour / (tumour + negative))[~is_tumour],
    }
    return {name: float(values.mean()) for name, values in measures.items() if len(values)}


def describe_maps(metrics: Mapping[str, Any]) -> Iterator[str]:
    """Sentences on the maps of a run, from its metrics.json. Runs of 0.1.0 have none."""
    for name, value in metrics.get("maps", {}).items():
        yield _SENTENCES[name].format(value)
