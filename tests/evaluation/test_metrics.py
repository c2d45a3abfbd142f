import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import norm
from sklearn.metrics import balanced_accuracy_score, precision_score, recall_score, roc_auc_score

from tpmil.evaluation.metrics import estimate, fold_metrics, resampled, validation_metrics
from tpmil.evaluation.summary import summary_lines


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
    values = [estimate["value"] for estimate in result["predictive_value"].values()]
    assert values == approx(precision_score(labels, called, average=None))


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


def test_a_model_that_always_names_the_commonest_class_is_shown_up():
    metrics = validation_metrics(frame_of("A" * 83 + "B" * 17, [0.17] * 100), ["A", "B"])
    found = metrics["by_slide"]
    idle = {key: found[key]["value"] for key in ("auc", "accuracy", "balanced_accuracy")}
    assert found["commonest"] == idle | {"class": "A"}
    assert idle == {"auc": 0.5, "accuracy": 0.83, "balanced_accuracy": 0.5}
    assert found["predictive_value"]["B"]["value"] is None
    rows = [line.split() for line in "\n".join(summary_lines(metrics)).strip().splitlines()]
    assert rows[1] == ["The", "model", "Always", "answering", "A"]
    assert rows[3] == ["Balanced", "accuracy", "0.500", "0.500"]
    assert (rows[4][:2], rows[4][-1]) == (["Accuracy", "0.830"], "0.830")
    assert rows[6] == ["Sensitivity", "Predictive", "value"]
    assert rows[8] == ["B", "0.000", "-"]


def test_folds_on_different_scales_lose_no_auc_by_it():
    frame = frame_of("ABABABAB", [0.1, 0.2, 0.15, 0.25, 0.7, 0.8, 0.75, 0.85])
    metrics = fold_metrics(frame.assign(fold=[0] * 4 + [1] * 4), ("A", "B"))
    assert metrics["by_slide"]["auc"]["value"] == metrics["by_patient"]["auc"]["value"] == 1
    assert validation_metrics(frame, ("A", "B"))["by_slide"]["auc"]["value"] == 0.75


def test_a_slide_that_two_folds_test_counts_in_both_aucs_and_otherwise_once():
    frame = frame_of("ABAB", [0.1, 0.9, 0.8, 0.2], ["p", "q"] * 2)
    metrics = fold_metrics(frame.assign(slide_id=["a", "b"] * 2, fold=[0, 0, 1, 1]), ("A", "B"))
    assert metrics["slides"] == 2
    for scores in metrics["by_slide"], metrics["by_patient"]:
        assert (scores["auc"]["value"], scores["accuracy"]["value"]) == (0.5, 1)


def test_a_fold_of_one_class_has_no_auc():
    metrics = fold_metrics(frame_of("ABAA", [0.1, 0.2, 0.9, 0.8]).assign(fold=[0, 0, 1, 1]), "AB")
    assert metrics["auc"] == {"mean": 1, "std": 0, "folds": [1, None]}
    assert metrics["by_slide"]["auc"]["value"] == 1


def test_how_often_the_true_class_stays_on_the_list_is_counted_where_there_is_one():
    frame = frame_of("AABBBB", [0.1, 0.6, 0.1, 0.4, 0.9, 0.9])
    lists = ["A", "B;A", "A", "A;B", "B", ""]
    found = validation_metrics(frame.assign(not_ruled_out=lists), "AB")["by_slide"]
    assert [each["value"] for each in found["not_ruled_out"].values()] == approx([1, 2 / 3])
    assert found["one_class_left"]["value"] == 0.6
    assert validation_metrics(frame, "AB")["by_slide"]["not_ruled_out"]["A"]["value"] is None


def test_intervals_over_folds_cover_the_truth_about_95_times_in_100(monkeypatch):
    monkeypatch.setattr("tpmil.evaluation.metrics.RESAMPLES", 400)
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(200) % 4 == 0, 2).astype(int)
    rows = pd.DataFrame({"case_id": np.arange(400) // 2, "slide_id": range(400), "truth": truth})
    rows["fold"], covered = rows.case_id % 5, []
    # The classes' scores are 1.5 standard deviations apart, and a patient's two slides are alike.
    right = {0: norm.cdf(1.5 / 2**0.5), 2: norm.cdf(0.75), 5: norm.cdf(0.75)}
    for _ in range(200):
        noise = 0.8 * rng.normal(size=200).repeat(2) + 0.6 * rng.normal(size=400)
        chances = norm.cdf(1.5 * truth - 0.75 + noise)
        samples = resampled(rows.assign(p_A=1 - chances, p_B=chances), "AB")
        found = {column: estimate(samples[:, column]) for column in right}
        covered.append([found[k]["low"] <= right[k] <= found[k]["high"] for k in right])
    assert np.mean(covered, 0) == approx(0.95, abs=0.04)


@pytest.mark.parametrize(("given", "warned"), [(0.75, True), (0.58, False)])
def test_probabilities_that_do_not_hold_are_remarked_on(given, warned):
    frame = frame_of("B" * 116 + "A" * 84, [given] * 200)
    said = " ".join(summary_lines(validation_metrics(frame, "AB")))
    assert ("not well calibrated" in said) == warned and "uncalibrated" in said


def test_not_ruled_out_says_how_few_slides_it_counts_when_most_are_unfamiliar():
    frame = pd.DataFrame({"case_id": list("abcd"), "label": list("ABAB"), "p_A": [0.9, 0.1] * 2})
    frame = frame.assign(slide_id=frame.case_id, p_B=1 - frame.p_A)
    frame = frame.assign(status=["ok"] * 2 + ["unfamiliar"] * 2, not_ruled_out=["A", "B", "", ""])
    said = " ".join(summary_lines(validation_metrics(frame, "AB")))
    assert "100% of the familiar slides" in said and "only the 2 other slides" in said
