from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tpmil.errors import TPMILError
from tpmil.evaluation.results import find_evaluations, read_evaluation
from tpmil.files import write_json
from tpmil.tables import write_table

LABELS = ["A"] * 10 + ["B"] * 10


def validation(folder, p_b, labels=LABELS, classes=("A", "B")):
    names = [f"s{n}" for n in range(len(p_b))]
    table = pd.DataFrame({"slide_id": names, "case_id": names, "label": labels, "p_B": p_b})
    write_table(table.assign(p_A=1 - table.p_B, status="ok"), folder / "predictions.csv")
    write_json({"classes": classes, "model": "m", "features": None}, folder / "metrics.json")
    return read_evaluation(folder)


def test_confusion_calibration_and_mistakes(tmp_path):
    evaluation = validation(tmp_path, [0.1] * 7 + [0.6, 0.99, 0.6] + [0.9] * 2 + [0.6] * 7 + [0.4])
    assert evaluation.confusion().to_numpy().tolist() == [[7, 3], [1, 9]]
    assert evaluation.mistakes().slide_id.iloc[0] == "s8"
    bins = evaluation.calibration("B")
    assert bins.slides.tolist() == [7, 1, 9, 3]
    assert bins.share.tolist() == pytest.approx([0, 1, 7 / 9, 2 / 3])
    assert bins.probability.tolist() == pytest.approx([0.1, 0.4, 0.6, 0.93])
    assert (bins.low.iloc[0], bins.high.iloc[0]) == pytest.approx((0, 0.354), abs=1e-3)


def test_the_area_under_a_runs_curve_is_the_auc_within_its_folds(tmp_path):
    rng = np.random.default_rng(0)
    folds = np.arange(20) % 2
    chances = (0.2 * rng.random(20) + 0.1 * (np.arange(20) >= 10)).round(1) + 0.6 * folds
    evaluation = validation(tmp_path, chances)
    evaluation = replace(evaluation, tested=evaluation.tested.assign(fold=folds))
    curve = evaluation.roc("B")
    within = np.mean([roc_auc_score(LABELS[k::2], chances[k::2]) for k in (0, 1)])
    assert np.trapezoid(curve.sensitivity, curve.false_positive) == pytest.approx(within)
    assert within > roc_auc_score(LABELS, chances) + 0.1


def test_every_evaluation_in_a_folder_is_found(tmp_path):
    folders = [validation(tmp_path / name, [0.5] * 20).path for name in ("a", "b")]
    assert find_evaluations(tmp_path) == folders


def test_unscored_and_unlabelled_slides_are_left_out(tmp_path):
    evaluation = validation(tmp_path, [0.1, None, 0.9, 0.9], ["A", "A", "", "B"])
    assert evaluation.slides.slide_id.tolist() == ["s0", "s3"]


def test_another_programs_results_are_named(tmp_path):
    write_json({"loss": 1}, tmp_path / "metrics.json")
    with pytest.raises(TPMILError, match="does not hold a whole"):
        read_evaluation(tmp_path)
