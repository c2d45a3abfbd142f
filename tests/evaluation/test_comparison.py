import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

from tests.simulation import CLASSES, Study
from tpmil.errors import TPMILError
from tpmil.evaluation import metrics
from tpmil.evaluation.comparison import COMPARED, compare_predictions

REPEATS = 100


def auc_gap(run, reference):
    return compare_predictions(run, reference, CLASSES).differences["auc"]


def pair(study, seed=0):
    return study.predictions(np.random.default_rng(seed), 2.0, 1.5)


def test_without_folds_the_interval_is_delongs():
    run, reference = pair(Study(patients=400, most_slides=1, folds=1))
    is_b = (run.label == "B").to_numpy()
    wins = [t.p_B[is_b].to_numpy()[:, None] > t.p_B[~is_b].to_numpy() for t in (run, reference)]
    lead = 1.0 * wins[0] - wins[1]
    error = np.sqrt(stats.sem(lead.mean(0)) ** 2 + stats.sem(lead.mean(1)) ** 2)
    gap = auc_gap(run, reference)
    assert gap.value == pytest.approx(lead.mean())
    assert gap.high - gap.value == pytest.approx(1.96 * error, rel=0.01)


def test_a_model_whose_folds_only_differ_in_scale_is_no_worse():
    _, reference = pair(Study())
    moved = expit(logit(reference.p_B) + 2 * (reference.fold - 2))
    run = reference.assign(p_A=1 - moved, p_B=moved)
    assert auc_gap(*(table.drop(columns="fold") for table in (run, reference))).p < 0.01
    assert (auc_gap(run, reference).value, auc_gap(run, reference).p) == (0, 1)


def test_a_patients_copied_slides_add_no_certainty():
    tables = list(pair(Study(most_slides=1)))
    copied = [pd.concat(t.assign(slide_id=t.slide_id + copy) for copy in "abc") for t in tables]
    assert auc_gap(*copied).p == pytest.approx(auc_gap(*tables).p)
    # It is enough that one of the two knows the patients.
    unaware = copied[1].assign(case_id=copied[1].slide_id)
    assert auc_gap(copied[0], unaware).p == pytest.approx(auc_gap(*tables).p)


def test_a_lead_that_comes_from_one_folds_bad_luck_is_not_significant():
    run, _ = pair(Study(patients=600))
    failed = run.p_B.where(run.fold != 0, 1 - run.p_B)
    gap = auc_gap(run, run.assign(p_A=1 - failed, p_B=failed))
    assert gap.value > 0.1 and gap.p > 0.2


@pytest.mark.parametrize("folds", ["renumbered", "absent"])
def test_the_order_of_rows_folds_and_runs_changes_nothing(folds):
    run, reference = pair(Study())
    gap, other = auc_gap(run, reference), run.sample(frac=1, random_state=0)
    other = other.drop(columns="fold") if folds == "absent" else other.assign(fold=4 - other.fold)
    back = auc_gap(reference, other)
    assert (-back.value, -back.high, back.p) == pytest.approx((gap.value, gap.low, gap.p))


def test_runs_with_other_folds_are_each_scored_in_their_own():
    run, reference = pair(Study())
    run = run.assign(fold=run.case_id.str[1:].astype(int) % 3)
    comparison = compare_predictions(run, reference, CLASSES)
    means = [metrics.fold_metrics(table, CLASSES)["auc"]["mean"] for table in (run, reference)]
    assert comparison.differences["auc"].value == pytest.approx(means[0] - means[1])
    assert "different folds" in comparison.notes[0]


def test_a_fold_that_is_tested_twice_adds_no_certainty():
    tables = [table.assign(fold=0) for table in pair(Study(folds=1))]
    twice = [pd.concat([table, table.assign(fold=1)]) for table in tables]
    assert auc_gap(*twice).p == pytest.approx(auc_gap(*tables).p)


def test_only_slides_that_both_label_alike_count():
    run, reference = pair(Study(most_slides=1))
    reference.loc[0, "label"] = "A"
    comparison = compare_predictions(run[:-2], reference, CLASSES)
    assert comparison.slides == 197 and "Left out 3 slides" in comparison.notes[0]
    with pytest.raises(TPMILError, match="no slide in common"):
        compare_predictions(run[:5], reference[5:], CLASSES)


def test_slides_of_one_class_have_an_accuracy_and_no_auc():
    gaps = compare_predictions(*pair(Study(rare=0)), CLASSES).differences
    assert gaps["auc"].value is None and 0 < gaps["accuracy"].p < 1


# benchmarks/statistics_check.py has many more repeats. These catch a variance that is twice or
# half what it should be.
@pytest.mark.parametrize(
    "study", [Study(folds=1), Study(shift=0.5, luck=0.3)], ids=["one", "folds"]
)
def test_equally_good_models_differ_one_time_in_twenty(study):
    rng = np.random.default_rng(0)
    found = [
        compare_predictions(*study.predictions(rng, 1.5, 1.5), CLASSES) for _ in range(REPEATS)
    ]
    p = np.array([[gap.p for gap in each.differences.values()] for each in found])
    assert 0.015 < (p < 0.05).mean() < 0.1
    assert 0.4 < (p < 0.5).mean() < 0.6


def test_the_intervals_of_scores_and_of_differences_cover_the_truth(monkeypatch):
    monkeypatch.setattr(metrics, "RESAMPLES", 200)
    rng, study, scores, gaps = np.random.default_rng(0), Study(folds=1), [], []
    better, worse = study.true_scores(2.0), study.true_scores(1.5)
    for _ in range(REPEATS):
        run, reference = study.predictions(rng, 2.0, 1.5)
        rows = reference.assign(truth=reference.label.map(CLASSES.index))
        intervals = map(metrics.estimate, metrics.resampled(rows, CLASSES).T)
        differences = compare_predictions(run, reference, CLASSES).differences
        for name, score in zip(COMPARED, intervals, strict=False):
            scores.append(score["low"] <= worse[name] <= score["high"])
            gap = differences[name]
            gaps.append(gap.low <= better[name] - worse[name] <= gap.high)
    assert 0.9 < np.mean(scores) < 0.985 and 0.9 < np.mean(gaps) < 0.985
