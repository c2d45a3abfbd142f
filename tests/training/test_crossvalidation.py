"""Calibration, from a run's folds through to `predict` and Python."""

import json
import shutil

import pandas as pd
import pytest
import torch

import tpmil
from tests.cohorts import write_cohort, write_uncertain_cohort
from tests.models import write_features, write_model
from tpmil.analysis.scoring import UNCALIBRATED
from tpmil.errors import TPMILError
from tpmil.evaluation.calibration import fit_calibration
from tpmil.tables import read_table
from tpmil.training import crossvalidation


def train(cohort, out, **options):
    options = {"folds": 3, "epochs": 2, "workers": 1, "device": "cpu"} | options
    return tpmil.train(cohort / "features", cohort / "labels.csv", out, **options)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    write_uncertain_cohort(folder := tmp_path_factory.mktemp("cohort"))
    return folder


@pytest.fixture(scope="module")
def run(cohort):
    return train(cohort, cohort / "run")


@pytest.fixture
def fitted(monkeypatch):
    """The answers that each calibration is fitted to: the folds' in turn, then the final one's."""
    seen = []

    def fit(answers, classes):
        seen.append(answers)
        return fit_calibration(answers, classes)

    monkeypatch.setattr(crossvalidation, "fit_calibration", fit)
    return seen


@pytest.mark.parametrize(
    "tests",
    [None, [range(10)], [range(10), range(5, 15)], [range(10), range(10)]],
    ids=["folds", "one split", "overlapping splits", "one test set"],
)
@pytest.mark.usefixtures("short_epochs")
def test_no_calibration_sees_a_patient_that_it_scores_or_an_answer_from_training(
    cohort, tmp_path, fitted, tests
):
    splits = tests and tmp_path / "splits"
    for fold, numbers in enumerate(tests or []):
        rows = read_table(cohort / "labels.csv")
        tested = rows.slide_id.str[1:].astype(int).isin(numbers)
        splits.mkdir(exist_ok=True)
        roles = pd.DataFrame({"slide_id": rows.slide_id, "split": "train"})
        roles.assign(split=roles.split.mask(tested, "test")).to_csv(
            splits / f"splits_{fold}.csv", index=False
        )
    run = train(cohort, tmp_path / "run", splits=splits, epochs=1)
    assert len(fitted) == len(run.folds) + 1
    for fold, model in run.folds.items():
        tested = run.roles.query("fold == @fold and role == 'test'")
        assert not fitted[fold].case_id.isin(tested.case_id).any()
        assert model.calibration == fit_calibration(fitted[fold], model.classes) is not None
        assert set(run.predictions.query("fold == @fold").slide_id) == set(tested.slide_id)
    for answers in fitted:
        roles = answers[["slide_id", "fold"]].merge(run.roles).role
        assert answers.slide_id.is_unique and set(roles) <= {"test", "val" if tests else "test"}
    assert run.model.calibration.patients == fitted[-1].case_id.nunique()


def test_the_run_predict_and_python_give_one_answer_and_one_list(cohort, run, tmp_path):
    tpmil.predict(cohort / "features", tmp_path, model=run, labels=cohort / "labels.csv")
    for file, key in ("predictions.csv", "slide_id"), ("patients.csv", "case_id"):
        ours, theirs = (read_table(f / file).set_index(key) for f in (tmp_path, run.path))
        ours = ours[ours.status != "unfamiliar"].sort_index()
        columns = ["prediction", "p_A", "p_B", "not_ruled_out", "label"]
        pd.testing.assert_frame_equal(ours[columns], theirs.loc[ours.index, columns], atol=1e-6)
    row = run.predictions.query("not_ruled_out == 'A;B'").iloc[0]
    result = tpmil.analyse(model=run, features=cohort / "features" / f"{row.slide_id}.pt")
    assert result.calibrated and result.not_ruled_out == ("A", "B")


def test_metrics_by_patient_are_those_of_patients_csv(run):
    patients = read_table(run.path / "patients.csv")
    assert (len(patients), patients.slides.sum()) == (100, 110)
    accuracy = (patients[["p_A", "p_B"]].idxmax(axis=1) == "p_" + patients.label).mean()
    assert run.metrics["by_patient"]["accuracy"]["value"] == pytest.approx(accuracy)


def test_another_cohort_is_told_how_often_its_true_class_stayed_on_the_list(run, tmp_path, capsys):
    write_uncertain_cohort(tmp_path, (140, 60), seed=1)
    torch.save(torch.full((9, 16), 50.0), tmp_path / "features" / "A0.pt")
    alone = shutil.copy(run.path / "model.safetensors", tmp_path)
    out, labels = tmp_path / "out", tmp_path / "labels.csv"
    table = tpmil.predict(tmp_path / "features", out, model=alone, labels=labels)
    assert table.set_index("slide_id").loc["A0", ["status", "not_ruled_out"]].tolist() == [
        "unfamiliar",
        "",
    ]
    found = json.loads((out / "metrics.json").read_text())["by_slide"]
    printed = capsys.readouterr().out
    for name, slides in table[table.status == "ok"].groupby("label"):
        kept = slides.not_ruled_out.str.contains(name).mean()
        assert found["not_ruled_out"][name]["value"] == pytest.approx(kept)
        assert kept > 0.85 and f"{kept:.3f}" in printed
    assert found["not_ruled_out"]["B"]["value"] > found["sensitivity"]["B"]["value"]
    assert printed.count("with B not ruled out") == (table.not_ruled_out == "A;B").sum() > 0
    assert "Not ruled out" in printed and UNCALIBRATED not in printed


@pytest.mark.parametrize("method", ["tpmil", "abmil"])
def test_30_separable_slides_give_no_certainty_and_rule_nothing_out(tmp_path, method):
    write_cohort(tmp_path, patients=14)
    run = train(tmp_path, tmp_path / "run", method=method, epochs=4)
    assert run.metrics["auc"]["mean"] == 1
    assert 0.8 < run.predictions[["p_A", "p_B"]].max(axis=None) < 0.97
    assert set(run.predictions.not_ruled_out) - {""} == {"A;B", "B;A"}


def test_an_uncalibrated_model_says_so_and_barcodes_name_the_patients(tmp_path, capsys):
    for seed, name in enumerate(["TCGA-AA-0001-01Z", "TCGA-AA-0001-02Z", "other"]):
        write_features(tmp_path / "features" / f"{name}.pt", seed=seed)
    model, out = write_model(tmp_path / "m.safetensors", 1), tmp_path / "out"
    table = tpmil.predict(tmp_path / "features", out, model=model)
    assert UNCALIBRATED in capsys.readouterr().out and set(table.not_ruled_out) == {""}
    (patient,) = read_table(out / "patients.csv").itertuples()
    assert (patient.case_id, patient.slides, patient.not_ruled_out) == ("TCGA-AA-0001", 2, "")
    (out / "patients.csv").write_text("case_id,age\n")
    with pytest.raises(TPMILError, match="would be overwritten"):
        tpmil.predict(tmp_path / "features", out, model=model)


def test_a_report_of_the_users_own_is_never_replaced(tmp_path):
    write_features(tmp_path / "features" / "a.pt")
    model, out = write_model(tmp_path / "m.safetensors", 1), tmp_path / "out"
    label = tpmil.load_model(model).model.classes[0]
    (sheet := tmp_path / "labels.csv").write_text(f"slide_id,label\na,{label}\n")
    for _ in range(2):  # Its own report is no obstacle.
        tpmil.predict(tmp_path / "features", out, model=model, labels=sheet)
    (out / "report.html").write_text("mine")
    with pytest.raises(TPMILError, match="would be overwritten"):
        tpmil.predict(tmp_path / "features", out, model=model, labels=sheet)
    tpmil.predict(tmp_path / "features", out, model=model)
    assert (out / "report.html").read_text() == "mine"
