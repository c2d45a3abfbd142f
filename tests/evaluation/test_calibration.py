import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from tpmil.evaluation.calibration import calibration_error, fit_calibration
from tpmil.model.calibration import is_listed


def answers(counts, rng, apart=2.0, sharpness=0.5):
    """A network that takes its classes for equally common, and is too timid or too bold."""
    classes = list("ABCD")[: len(counts)]
    truth = np.repeat(np.arange(len(counts)), counts)
    logits = apart * np.eye(len(counts))[truth] + rng.normal(size=(len(truth), len(counts)))
    frame = pd.DataFrame(softmax(sharpness * logits, 1), columns=[f"p_{c}" for c in classes])
    return frame.assign(case_id=range(len(truth)), label=np.array(classes)[truth])


def raw(frame):
    return frame.filter(like="p_").to_numpy(np.float32)


@pytest.mark.parametrize("sharpness", [0.7, 8])
@pytest.mark.parametrize("counts", [(830, 170), (600, 300, 100)])
def test_each_class_of_new_slides_gets_true_probabilities_and_stays_on_the_list(counts, sharpness):
    rng, classes = np.random.default_rng(0), "ABC"[: len(counts)]
    calibration = fit_calibration(answers(counts, rng, sharpness=sharpness), tuple(classes))
    new = answers(np.multiply(counts, 10), rng, sharpness=sharpness)
    chances = calibration.apply(raw(new))
    lists = pd.Series(calibration.not_ruled_out(each, classes) for each in chances)
    assert chances.sum(1) == pytest.approx(1, abs=1e-6)
    errors = np.array(
        [
            [calibration_error(p[:, k], new.label == c)["value"] for k, c in enumerate(classes)]
            for p in (raw(new), chances)
        ]
    )
    assert errors[1].max() < 0.025 < 0.04 < errors[0].max()
    for name in classes:
        assert np.mean([name in each for each in lists[new.label == name]]) > 0.9
    assert (lists.map(len) == 1).mean() > 0.5


@pytest.mark.parametrize(("patients", "copies"), [(20, 1), (60, 1), (20, 4)])
def test_a_small_class_stays_on_the_list_95_times_in_100_on_average(patients, copies):
    rng, kept = np.random.default_rng(0), []
    for _ in range(150):
        held_out = pd.concat([answers((100, patients), rng, apart=1)] * copies)
        calibration = fit_calibration(held_out, ("A", "B"))
        chances = calibration.apply(raw(answers((0, 200), rng, apart=1)))
        kept.append(np.mean(chances[:, 1] >= calibration.thresholds[1]))
    assert np.mean(kept) == pytest.approx(0.95, abs=0.012)


def test_a_class_of_under_20_patients_is_never_ruled_out_however_many_slides_they_have():
    held_out = pd.concat([answers((20, 19), np.random.default_rng(0), apart=9)] * 3)
    calibration = fit_calibration(held_out, ("A", "B"))
    sure_of_a, sure_of_b = calibration.apply(np.eye(2))
    assert calibration.not_ruled_out(sure_of_a, "AB") == ("A", "B")
    assert calibration.not_ruled_out(sure_of_b, "AB") == ("B",)


def test_an_easy_class_is_not_ruled_out_on_a_close_call():
    calibration = fit_calibration(answers((50, 50), np.random.default_rng(0), apart=9), ("A", "B"))
    assert calibration.not_ruled_out(np.float32([0.75, 0.25]), "AB") == ("A", "B")
    assert calibration.not_ruled_out(np.float32([0.85, 0.15]), "AB") == ("A",)


@pytest.mark.parametrize("counts", [(15, 15), (10, 10, 10)])
@pytest.mark.parametrize("sharpness", [0.1, 5])
def test_30_separable_slides_give_confidence_but_no_certainty(counts, sharpness):
    held_out = answers(counts, np.random.default_rng(0), apart=10, sharpness=sharpness)
    calibration = fit_calibration(held_out, tuple("ABC"[: len(counts)]))
    assert calibration.apply(raw(held_out)).max(1).mean() > 0.85
    assert calibration.apply(np.eye(len(counts))).max() == pytest.approx(31 / 32)


def test_a_model_that_is_worse_than_chance_gives_the_proportions_and_is_not_reversed():
    held_out = answers((300, 100), np.random.default_rng(0), apart=-0.5, sharpness=2)
    chances = fit_calibration(held_out, ("A", "B")).apply(raw(held_out))[:, 1]
    assert np.quantile(chances, [0.05, 0.95]) == pytest.approx([0.25, 0.25], abs=0.05)
    before, after = (roc_auc_score(held_out.label, p) for p in (held_out.p_B, chances))
    assert after == pytest.approx(before, abs=1e-4)


def test_there_is_no_calibration_without_every_class():
    assert fit_calibration(answers((9, 0), np.random.default_rng(0)), ("A", "B")) is None


def test_the_error_is_the_mean_gap_and_true_probabilities_pass_chance_one_time_in_twenty():
    chances, member = np.repeat([0.05, 0.75], [300, 100]), np.arange(400) >= 342
    assert calibration_error(chances, member)["value"] == pytest.approx((15 + 17) / 400)
    rng = np.random.default_rng(1)
    errors = [calibration_error(p, rng.random(100) < p) for p in rng.beta(0.3, 1, (400, 100))]
    assert np.mean([e["value"] > e["chance"] for e in errors]) == pytest.approx(0.05, abs=0.025)


def test_a_name_is_found_in_a_list_only_whole():
    assert is_listed("A;x", "B;A;x") and is_listed("B", "B")
    assert not is_listed("A", "AB;BA") and not is_listed("A", "")
