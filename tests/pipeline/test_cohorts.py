"""Sites, tables by patient, provenance and --like. The mean baseline trains in a moment."""

import hashlib
import json
import re
import shlex
import shutil
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest
import torch

import tpmil as python
from tests.cohorts import write_cohort, write_site_cohort
from tpmil.errors import TPMILError
from tpmil.tables import read_table

QUICK = {"method": "mean", "workers": 1, "progress": lambda _: None}


def settings(run):
    return json.loads((run / "run.json").read_text())


def same(one, other, *names):
    return all((one / name).read_bytes() == (other / name).read_bytes() for name in names)


def like(run, out, **options):
    python.train(like=run, out=out, workers=1, progress=lambda _: None, **options)
    return out


@pytest.fixture(scope="module")
def by_site(tmp_path_factory):
    """A run on a cohort whose label follows the site, and all that it said."""
    folder, said = tmp_path_factory.mktemp("sites"), []
    write_site_cohort(folder)
    inputs = folder / "features", folder / "labels.csv", folder / "run"
    python.train(*inputs, **QUICK | {"progress": said.append})
    return folder / "run", said


def test_a_label_that_follows_the_site_alone_is_warned_of_before_training(by_site):
    run, said = by_site
    warned = next(n for n, line in enumerate(said) if "Warning: The site and the" in line.message)
    assert warned < next(n for n, line in enumerate(said) if line.stage == "Training")
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["auc"]["mean"] > 0.95 and metrics["site_alone"]["auc"] > 0.95
    assert metrics["by_site"]["07"]["labels"] == {"A": 0, "B": 4}
    assert "site and the label are confounded" in (run / "report.html").read_text("utf-8")


@pytest.mark.parametrize("method", ["tpmil", "mean"])
def test_with_sites_held_out_the_same_cohort_gives_chance(tpmil, by_site, tmp_path, method):
    run, options = by_site[0], ["--method", method, "--epochs", 1, "--workers", 1]
    printed = tpmil("train", "--like", run, "--group-by", "site", "--out", tmp_path, *options)
    assert printed.status == 0 and "Warning" not in printed.said
    # Twenty sites are twenty tosses of a coin, whatever the number of their slides.
    assert 0.25 < python.load_model(tmp_path).metrics["auc"]["mean"] < 0.75
    low, high = re.search(r"over the folds is ([\d.]+) to (\d\.\d+)", printed.said).groups()
    assert float(low) < 0.5 < float(high)
    roles = read_table(tmp_path / "splits.csv").merge(read_table(tmp_path / "cohort.csv"))
    assert roles.groupby(["fold", "site"]).role.nunique().max() == 1


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """STAMP's two tables of three classes, and a run that merges two of them."""
    folder = tmp_path_factory.mktemp("a cohort")
    write_cohort(folder, ("A", "B", "C", "normal"))
    sheet = pd.read_csv(folder / "labels.csv").rename(columns={"case_id": "PATIENT"})
    sheet.assign(FILENAME=sheet.slide_id + ".pt")[["PATIENT", "FILENAME"]].to_csv(
        folder / "slides.csv"
    )
    clinical = sheet[["PATIENT"]].assign(kind=sheet.label, scanner=sheet.PATIENT.str[-1])
    clinical.drop_duplicates().to_excel(folder / "clinical.xlsx")
    (folder / "features/A6.pt").rename(folder / "features/stray.pt")
    python.train(
        folder / "features",
        [folder / "clinical.xlsx", folder / "slides.csv"],
        folder / "run",
        label_column="kind",
        classes={"Tumour": ["A", "B"], "normal": ["normal"]},
        normal_class="normal",
        folds=3,
        seed=4,
        mpp=2,
        **QUICK,
    )
    return folder


def test_a_run_records_how_and_from_what_it_was_made(cohort):
    record = settings(cohort / "run")
    made = record["provenance"]
    assert datetime.fromisoformat(made["date"]).tzinfo
    assert made["versions"]["tpmil"] == python.__version__ and "resumed" not in made
    digest = hashlib.sha256((cohort / "slides.csv").read_bytes()).hexdigest()
    assert made["sha256"][str(cohort / "slides.csv")] == digest
    assert record["labels"] == {"Tumour": ["A", "B"], "normal": ["normal"]}
    assert record["left_out"] == {"other_class": 7, "no_features": 1, "not_in_sheet": 1}
    slides = read_table(cohort / "run/cohort.csv").set_index("slide_id")
    assert (slides.label["B0"], slides.left_out["A6"]) == ("Tumour", "no_features")


def test_the_recorded_command_repeats_a_run_made_in_python(tpmil, cohort, tmp_path):
    _, *words = shlex.split(settings(cohort / "run")["provenance"]["command"])
    assert tpmil(*words, "--out", tmp_path).status == 0
    assert same(tmp_path, cohort / "run", "model.safetensors", "predictions.csv")


def test_like_repeats_a_run_whose_sheets_are_gone_and_can_itself_be_repeated(cohort, tmp_path):
    (cohort / "slides.csv").rename(tmp_path / "slides.csv")
    try:
        again = like(like(cohort / "run", tmp_path / "a"), tmp_path / "b")
        with pytest.raises(TPMILError, match=r"need the label sheet of a, which was .*slides\.csv"):
            like(tmp_path / "a", tmp_path / "c", classes="A,B")
    finally:
        (tmp_path / "slides.csv").rename(cohort / "slides.csv")
    assert settings(again)["provenance"]["options"]["epochs"] is None
    assert same(
        again, cohort / "run", "model.safetensors", "metrics.json", "cohort.csv", "splits.csv"
    )


def test_other_options_override_and_the_folds_stay_until_others_are_asked_for(cohort, tmp_path):
    run = cohort / "run"
    other = like(run, tmp_path / "a", method="abmil", epochs=1, seed=0)
    assert same(other, run, "splits.csv")
    assert [settings(other)[key] for key in ("method", "seed", "normal_class")] == [
        "abmil",
        0,
        "normal",
    ]
    assert python.compare([run, other], tmp_path).p.notna().any()
    assert settings(like(run, tmp_path / "b", folds=2))["folds"] == 2
    grouped = read_table(like(run, tmp_path / "c", group_by="scanner") / "predictions.csv")
    assert grouped.groupby(grouped.case_id.str[-1]).fold.nunique().max() == 1


def test_other_classes_keep_the_folds_only_if_they_add_no_slide(cohort, tmp_path):
    before = read_table(cohort / "run/predictions.csv").set_index("slide_id").fold
    fewer = like(cohort / "run", tmp_path / "a", classes="A,B")
    after = read_table(fewer / "predictions.csv").set_index("slide_id").fold
    assert len(after) == 13 and after.equals(before[after.index])
    notes = " ".join(settings(like(cohort / "run", tmp_path / "b", classes="C,normal"))["notes"])
    assert "7 slides more (C0" in notes and "do not fit this cohort" in notes


def test_another_label_column_inherits_neither_the_classes_nor_the_normal_class(cohort, tmp_path):
    clinical = pd.read_excel(cohort / "clinical.xlsx")
    clinical.assign(grade=clinical.scanner % 2).to_csv(tmp_path / "grades.csv")
    tables = [tmp_path / "grades.csv", cohort / "slides.csv"]
    run = settings(like(cohort / "run", tmp_path / "a", labels=tables, label_column="grade"))
    assert (run["classes"], run["normal_class"]) == (["0", "1"], None)
    with pytest.raises(TPMILError, match="normal class “normal” is none of"):
        like(cohort / "run", tmp_path / "b", classes="A,B", normal_class="normal")


def test_features_that_have_changed_are_not_passed_off_as_a_repeat(tmp_path):
    write_cohort(tmp_path)
    features = tmp_path / "features"
    run = python.train(features, tmp_path / "labels.csv", tmp_path / "run", mpp=2, **QUICK)
    moved = shutil.copytree(features, tmp_path / "moved")
    assert same(like(run, tmp_path / "a", features=moved), run.path, "model.safetensors")
    torch.save(torch.load(features / "A0.pt") + 1, features / "A0.pt")
    with pytest.raises(TPMILError, match="cannot be repeated as it was: the features differ"):
        like(run, tmp_path / "b")
    other = like(run, tmp_path / "b", features=features)
    assert same(other, run.path, "splits.csv") and settings(other)["recipe"]["mpp"] is None


def test_a_run_of_version_1_lends_its_labels_and_folds(tmp_path):
    old = Path(__file__).parents[1] / "formats" / "run-1"
    roles = read_table(old / "splits.csv")
    (tmp_path / "features").mkdir()
    for slide in set(roles.slide_id):
        torch.save(torch.rand(3, 4), tmp_path / "features" / f"{slide}.pt")
    new = like(old, tmp_path / "run", features=tmp_path / "features", method="mean")
    keys = ["fold", "slide_id"]
    assert (
        read_table(new / "splits.csv")
        .set_index(keys)
        .sort_index()
        .equals(roles.set_index(keys).sort_index())
    )


def test_what_is_missing_from_the_command_is_named(tpmil, tmp_path):
    for words, status, message in (
        (["--labels", "a.csv"], 2, "Give --features, or --like"),
        (["--features", "."], 2, "Give --labels, or --like"),
        (["--like", tmp_path], 1, "is not a run's folder"),
    ):
        printed = tpmil("train", "--out", tmp_path / "run", *words)
        assert printed.status == status and message in printed.complaints[0]


def test_a_validation_takes_the_same_tables_and_says_that_it_is_not_external(
    tpmil, cohort, tmp_path
):
    inputs = ["predict", cohort / "features", "--model", cohort / "run", "--out", tmp_path]
    tables = ["--labels", cohort / "slides.csv", "--labels", cohort / "clinical.xlsx"]
    printed = tpmil(*inputs, *tables, "--label-column", "kind", "--classes", "Tumour=A+B,normal")
    assert printed.status == 0 and "not an external validation: 20 of the slides" in printed.said
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["left_out"] == {"other_class": 7, "not_in_sheet": 1, "not_an_input": 1}
    assert "--classes Tumour=A+B,normal" in metrics["provenance"]["command"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(words in page for words in (">29 slides<", "9 slides left out", "20 slides of 17"))
    assert set(python.compare([cohort / "run", tmp_path], tmp_path).difference) == {0}
    assert tpmil(*inputs, "--classes", "A,B").status == 2
    assert tpmil(*inputs).status == 0 and not (tmp_path / "report.html").exists()


def test_with_barcodes_one_clinical_table_serves_training_and_validation(tmp_path):
    write_cohort(tmp_path)
    features, patients = tmp_path / "features", {}
    for path in sorted(features.iterdir()):
        patient = f"TCGA-0{int(path.stem[1]) % 3}-{path.stem}00"
        patients[patient] = path.stem[0]
        path.rename(features / f"{patient}-01Z-00-DX1.pt")
    sheet = tmp_path / "clinical.csv"
    pd.DataFrame(patients.items(), columns=["PATIENT", "label"]).to_csv(sheet)
    run = python.train(features, sheet, tmp_path / "run", group_by="site", **QUICK)
    python.predict(features, tmp_path / "out", model=run, labels=sheet)
    validation = json.loads((tmp_path / "out/metrics.json").read_text())
    assert len(run.folds) == 3 and list(run.metrics["by_site"]) == ["00", "01", "02"]
    assert validation["by_site"] == run.metrics["by_site"]
    sheet.write_text("PATIENT,label\np1,A\np2,B\n")
    with pytest.raises(TPMILError, match="no slide is named for one of its patients"):
        python.train(features, sheet, tmp_path / "other", **QUICK)
    with pytest.raises(TPMILError, match="no slide is named for one of its patients"):
        python.predict(features, tmp_path / "out", model=run, labels=sheet)
