import numpy as np
import pandas as pd
from pytest import approx

from tpmil.analysis.scoring import Analysis
from tpmil.evaluation.maps import describe_maps, map_areas, map_metrics

CLASSES, PROTOTYPES = ("A", "B", "normal"), ("A", "B", "negative")


def judged(label, verdict, areas):
    distances = 1 - np.eye(3)[np.repeat(range(3), areas)]
    count, probabilities = len(distances), np.eye(3)[CLASSES.index(verdict)]
    by_patch = np.zeros(count), np.zeros((count, 3)), distances, np.ones(count)
    analysis = Analysis("s", CLASSES, PROTOTYPES, probabilities, *by_patch, np.zeros(1), None)
    return {"label": label, "prediction": verdict, **map_areas(analysis)}


def test_each_measure_counts_the_slides_that_it_applies_to():
    slides = [
        judged("A", "A", [3, 1, 6]),
        judged("A", "B", [0, 2, 8]),
        judged("A", "A", [0, 0, 10]),
        judged("B", "normal", [0, 1, 9]),
        judged("normal", "normal", [1, 0, 9]),
    ]
    metrics = map_metrics(pd.DataFrame(slides))
    assert metrics == approx(
        {
            "main_is_label": 2 / 4,
            "main_is_prediction": 2 / 3,
            "no_tumour": 1 / 4,
            "wrong_subtype_area": (0.25 + 1 + 0) / 3,
            "tumour_on_normal": 0.1,
        }
    )
    assert "no tumour at all on 25.0% of tumour slides" in " ".join(
        describe_maps({"maps": metrics})
    )
