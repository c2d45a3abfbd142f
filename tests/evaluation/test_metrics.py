import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score

from tpmil.evaluation.metrics import fold_metrics, validation_metrics


def frame_of(labels, p_b, cases=None, status="ok"):
    slides = [f"s{number}" for number in range(len(labels))]
    return pd.DataFrame(
        {"slide_id": slides, "case_id": cases or slides, "label": list(labels), "status": status}
    ).assign(p_A=1 - np.array(p_b), p_B=p_b)


def test_three_classes_with_ties_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels, counts = rng.choice(3, 90, p=[0.6, 0.3, 0.1]), rng.integers(1, 4, (90, 3))
    counts[np.arange(90), labels] += 1
    chances = counts / counts.sum(1, keepdims=True)
    frame = frame_of(np.array(list("ABC"))[labels], chances[:, 1])
    frame[["p_A", "p_B", "p_C"]] = chances
    result, called = validation_metrics(frame, ["A", "B", "C"])["by_slide"], chances.argmax(1)
    assert result["auc"]["value"] == approx(roc_auc_score(labels, chances, multi_class="ovr"))
    assert result["accuracy"]["value"] == approx(np.mean(called == labels))
    assert result["balanced_accuracy"]["value"] == approx(balanced_accuracy_score(labels, called))
    sensitivities = [estimate["value"] for estimate in result["sensitivity"].values()]
    assert sensitivities == approx(recall_score(labels, called, average=None))


def test_a_patient_is_judged_on_the_mean_of_their_slides():
    frame = frame_of("AAAB", [0.6, 0.6, 0.1, 0.9], cases=["p", "p", "p", "q"])
    result = validation_metrics(frame, ["A", "B"])
    assert result["by_slide"]["accuracy"]["value"] == 0.5
    assert result["by_patient"]["accuracy"]["value"] == 1


def test_intervals_resample_patients_so_copies_of_a_slide_do_not_narrow_them():
    frame = frame_of("B" * 100, [0.9] * 80 + [0.1] * 20)
    once, tenfold = (
        validation_metrics(pd.concat([frame] * copies), ["A", "B"])["by_slide"]["accuracy"]
        for copies in (1, 10)
    )
    assert once == tenfold
    assert (once["low"], once["high"]) == approx((0.8 - 1.96 * 0.04, 0.8 + 1.96 * 0.04), abs=0.012)


def test_unfamiliar_slides_are_included_and_unusable_ones_counted():
    status = ["ok", "unfamiliar", "failed", "ok"]
    result = validation_metrics(frame_of("abAX", [0.1, 0.2, np.nan, 0.5], None, status), "AB")
    assert (result["slides"], result["unfamiliar"], result["unscored"]) == (2, 1, 1)
    assert result["other_labels"] == {"X": 1}
    assert result["by_slide"]["accuracy"]["value"] == 0.5


@pytest.mark.parametrize("labels", ["AA", "XX", ""])
def test_what_cannot_be_measured_is_null(labels):
    result = validation_metrics(frame_of(labels, [0.2] * len(labels)), ["A", "B"])
    assert result["by_slide"]["auc"] == {"value": None, "low": None, "high": None}
    assert result["by_patient"]["sensitivity"]["B"]["value"] is None
    json.dumps(result, allow_nan=False)


def test_each_fold_is_measured_on_its_own():
    frame = frame_of("ABAB", [0.1, 0.2, 0.9, 0.8]).assign(fold=[0, 0, 1, 1])
    assert fold_metrics(frame, ("A", "B"))["auc"] == {"mean": 0.5, "std": 0.5, "folds": [1, 0]}


def test_a_perfect_score_claims_no_interval():
    found = validation_metrics(frame_of("AAABBB", [0.1] * 3 + [0.9] * 3), ["A", "B"])["by_slide"]
    assert found["sensitivity"]["B"] == {"value": 1, "low": None, "high": None}
