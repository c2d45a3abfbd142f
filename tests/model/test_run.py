import pandas as pd
import pytest

from tpmil.errors import TPMILError
from tpmil.features.recipe import Recipe
from tpmil.model.checkpoint import write_checkpoint
from tpmil.model.model import Description, Model
from tpmil.model.network import Network
from tpmil.model.run import load_model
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
        model = Model(network, ("A", "B"), "tpmil", Recipe(), description=Description(name))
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
    model, sentence = load_model(folder).model_for(slide, case)
    assert model.description.text == f"fold_{fold}"
    assert f"fold {fold}" in sentence


@pytest.mark.parametrize("slide", ["7", "p1", "TCGA-05-4251-01Z-00-DX1"])
def test_a_new_patient_is_scored_by_the_final_model_without_comment(folder, slide):
    run = load_model(folder)
    assert run.model_for(slide) == (run.model, "")


def test_a_patient_whom_no_fold_held_out_is_said_to_have_been_trained_on(folder):
    run = load_model(folder)
    model, sentence = run.model_for("never tested")
    assert model is run.model
    assert "was trained on this patient" in sentence


def test_a_lone_checkpoint_scores_every_slide(folder):
    run = load_model(folder / "fold_0.safetensors")
    assert run.model_for("TCGA-05-4250-01Z-00-DX1", "p1") == (run.model, "")


@pytest.mark.parametrize("name", ["fold_1.safetensors", "splits.csv"])
def test_a_damaged_run_is_refused_rather_than_scored_unfairly(folder, name):
    (folder / name).write_text("")
    with pytest.raises(TPMILError, match=name):
        load_model(folder).model_for("007")


def test_a_run_that_has_lost_its_splits_does_not_take_its_patients_for_new_ones(folder):
    (folder / "run.json").write_text('{"format": 1}')
    (folder / "splits.csv").unlink()
    with pytest.raises(TPMILError, match=r"splits\.csv is missing"):
        load_model(folder).model_for("007")


def test_an_unfinished_run_is_not_a_model(folder):
    (folder / "model.safetensors").unlink()
    with pytest.raises(TPMILError, match="no checkpoint or finished training run"):
        load_model(folder)
