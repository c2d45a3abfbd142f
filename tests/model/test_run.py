from pathlib import Path

import pandas as pd
import pytest

from tpmil.errors import TPMILError
from tpmil.features.recipe import Recipe
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.model.model import Model
from tpmil.model.network import Network
from tpmil.model.run import Scorer, load_model
from tpmil.tables import write_table

ROLES = [
    ("007", "p1", 0, "train"),
    ("007", "p1", 1, "test"),
    ("TCGA-05-4250-01Z-00-DX1", "p2", 0, "test"),
    ("TCGA-05-4250-01Z-00-DX1", "p2", 1, "val"),
    ("never tested", "p3", 0, "train"),
    ("never tested", "p3", 1, "val"),
    ("left out", "p1", 1, "unused"),
    ("caf\u00e9", "p4", 0, "test"),
]


@pytest.fixture
def folder(tmp_path):
    for name in "model", "fold_0", "fold_1":
        network = Network(4, 2, 3, hidden=4, gate=2)
        model = Model(network, ("A", "B"), "tpmil", Recipe())
        write_checkpoint(model, tmp_path / f"{name}.safetensors")
    roles = pd.DataFrame(ROLES, columns=["slide_id", "case_id", "fold", "role"])
    write_table(roles, tmp_path / "splits.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("slide", "case", "fold"),
    [
        ("007", None, 1),
        ("007", "p2", 1),
        ("left out", None, 1),
        ("Cafe\u0301", None, 0),
        ("a new slide", "P1", 1),
        ("TCGA-05-4250-01Z-00-DX2", None, 0),
    ],
)
def test_a_training_patient_is_scored_by_the_fold_that_held_them_out(folder, slide, case, fold):
    scorer = load_model(folder).scorer_for(slide, case or "")
    assert scorer.model.key == read_checkpoint(folder / f"fold_{fold}.safetensors").key
    assert f"fold {fold}" in scorer.note


@pytest.mark.parametrize("slide", ["7", "p1", "TCGA-05-4251-01Z-00-DX1"])
def test_a_new_patient_is_scored_by_the_final_model_without_comment(folder, slide):
    run = load_model(folder)
    assert run.scorer_for(slide) == Scorer(run.model)


def test_a_patient_whom_no_fold_held_out_is_said_to_have_been_trained_on(folder):
    run = load_model(folder)
    scorer = run.scorer_for("never tested")
    assert scorer.model is run.model
    assert "was trained on this patient" in scorer.note


def test_a_lone_checkpoint_scores_every_slide(folder):
    (folder / "splits.csv").unlink()
    run = load_model(folder / "fold_0.safetensors")
    assert run.scorer_for("TCGA-05-4250-01Z-00-DX1", "p1") == Scorer(run.model)


def test_one_fold_of_a_run_says_which_patients_it_has_seen(folder):
    run = load_model(folder / "fold_0.safetensors")
    assert run.scorer_for("007") == Scorer(run.model, saw_patient=True)
    assert run.scorer_for("caf\u00e9") == Scorer(run.model, fold=0)
    assert run.scorer_for("new") == Scorer(run.model)


def test_another_checkpoint_beside_a_runs_files_is_no_part_of_it(folder):
    (folder / "run.json").write_text("another program's")
    run = load_model((folder / "fold_0.safetensors").rename(folder / "imported.safetensors"))
    assert (run.model.name, run.scorer_for("007")) == ("imported", Scorer(run.model))


def test_a_link_to_a_runs_final_checkpoint_is_the_run(folder, tmp_path_factory):
    link = tmp_path_factory.mktemp("links") / "best.safetensors"
    link.symlink_to(folder / "model.safetensors")
    assert (load_model(link).path, load_model(link).scorer_for("007").fold) == (folder, 1)


@pytest.mark.parametrize(
    ("trained", "given", "fold"),
    [
        (["007"], "7", 0),
        (["7"], "007", 0),
        (["007", "7"], "7", 1),
        (["007", "7"], "007", 0),
        (["007", "7"], "07", None),
    ],
)
def test_lost_zeros_name_a_patient_unless_the_run_tells_them_apart(folder, trained, given, fold):
    rows = [(f"s{n}", patient, n, "test") for n, patient in enumerate(trained)]
    roles = pd.DataFrame(rows, columns=["slide_id", "case_id", "fold", "role"])
    write_table(roles, folder / "splits.csv")
    assert load_model(folder).scorer_for("a new slide", given).fold == fold


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("damaged")])
def test_a_missing_or_damaged_fold_costs_only_the_patients_that_it_held_out(folder, spoil):
    spoil(folder / "fold_1.safetensors")
    run = load_model(folder)
    assert run.scorer_for("a new slide", "p2").fold == 0
    assert run.scorer_for("new").model is run.model
    with pytest.raises(TPMILError, match=r"fold_1\.safetensors is missing"):
        run.scorer_for("007")


@pytest.mark.parametrize("name", ["fold_1.safetensors", "splits.csv"])
def test_a_damaged_run_is_refused_rather_than_scored_unfairly(folder, name):
    (folder / name).write_text("")
    with pytest.raises(TPMILError, match=name):
        load_model(folder).scorer_for("007")


def test_a_run_that_has_lost_its_splits_does_not_take_its_patients_for_new_ones(folder):
    (folder / "run.json").write_text('{"format": 1}')
    (folder / "splits.csv").unlink()
    with pytest.raises(TPMILError, match=r"splits\.csv is missing"):
        load_model(folder).scorer_for("007")


def test_an_unfinished_run_is_not_a_model(folder):
    (folder / "model.safetensors").unlink()
    with pytest.raises(TPMILError, match="no model or finished training run"):
        load_model(folder)
