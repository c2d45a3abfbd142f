"""Files as each format version wrote them. They must open in every later release, unchanged."""

import json
import shutil
from pathlib import Path

import h5py
import pytest

from tests.workspace.test_reviews import REVIEW
from tpmil.analysis.result import analyse_bag
from tpmil.errors import TPMILError
from tpmil.features.files import read_bag
from tpmil.model.checkpoint import read_checkpoint
from tpmil.model.model import Description
from tpmil.model.run import load_model
from tpmil.training.evaluation import read_evaluation
from tpmil.workspace.reviews import reviews_of

HERE = Path(__file__).parent


def test_a_checkpoint_and_features_of_version_1_give_the_answer_that_they_gave():
    model, bag = (
        read_checkpoint(HERE / "checkpoint-1.safetensors"),
        read_bag(HERE / "features-1.h5"),
    )
    assert model.prototypes == ("A", "B", "negative")
    assert model.description == Description("Random weights", 10, 9, 0.75, 0.5, synthetic=True)
    assert (model.recipe, model.reference.limit) == (bag.recipe, 2.5)
    assert (bag.grid.coords.tolist(), bag.grid.size) == ([[0, 0], [512, 0], [0, 1024]], 512)
    analysis = analyse_bag(bag, model)
    assert analysis.status == "partial"
    assert analysis.probabilities == pytest.approx([0.32507, 0.42517, 0.24976], abs=1e-4)
    assert analysis.distances[0] == pytest.approx([0.45801, 0.54248, 0.53017], abs=1e-4)


def test_a_run_of_version_1_scores_its_patient_as_it_did_and_shows_its_results():
    model, sentence = load_model(HERE / "run-1").model_for("features-1")
    analysis = analyse_bag(read_bag(HERE / "features-1.h5"), model)
    assert "fold 1" in sentence
    assert analysis.probabilities == pytest.approx([0.53188, 0.46812], abs=1e-4)
    evaluation = read_evaluation(HERE / "run-1")
    assert (len(evaluation.slides), evaluation.metrics["accuracy"]["mean"]) == (8, 0.75)


def test_a_run_from_a_newer_release_asks_for_an_upgrade(tmp_path):
    run = shutil.copytree(HERE / "run-1", tmp_path / "run")
    (run / "run.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(TPMILError, match="run was written by a newer TPMIL"):
        load_model(run)


def test_features_from_a_newer_release_ask_for_an_upgrade_whatever_their_layout(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["feats"], file.attrs["tpmil_format"] = [[1.0]], 2
    with pytest.raises(TPMILError, match=r"a\.h5 was written by a newer TPMIL"):
        read_bag(tmp_path / "a.h5")


def test_reviews_of_version_1_are_found_by_their_slide(home, tmp_path):
    home.mkdir()
    shutil.copy(HERE / "reviews-1.sqlite", home / "reviews.sqlite")
    (tmp_path / "slide.svs").write_bytes(b"one slide")
    assert reviews_of(tmp_path / "slide.svs") == [REVIEW]
