"""Files as each format version wrote them. They must open in every later release, unchanged."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import tpmil
from tests.store.test_reviews import REVIEW
from tpmil.analysis.scoring import analyse_bag
from tpmil.annotations.annotation import Annotation
from tpmil.annotations.files import read_annotations
from tpmil.annotations.scan import Scan
from tpmil.annotations.shapes import outline
from tpmil.errors import TPMILError
from tpmil.evaluation.results import read_evaluation
from tpmil.features.files import read_bag
from tpmil.model.checkpoint import read_checkpoint
from tpmil.model.model import Description
from tpmil.model.run import load_model
from tpmil.render.wording import provenance
from tpmil.slides.slide import Corrections
from tpmil.store.annotations import annotations_on
from tpmil.store.corrections import save_corrections, saved_corrections
from tpmil.store.reviews import reviews_of
from tpmil.store.settings import Settings
from tpmil.ui.state.allowlist import PathAllowlist
from tpmil.ui.state.history import History
from tpmil.ui.state.library import Library
from tpmil.ui.state.project import Project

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
    assert (model.calibration, analysis.not_ruled_out) == (None, ())
    assert provenance(model)["Probabilities"].startswith("Uncalibrated")


def test_a_checkpoint_of_version_2_gives_the_calibrated_answer_that_it_gave():
    """It has the weights of version 1's, with a made-up calibration and scores."""
    model = read_checkpoint(HERE / "checkpoint-2.safetensors")
    analysis = analyse_bag(read_bag(HERE / "features-1.h5"), model)
    fitted = np.array([0.32507, 0.42517, 0.24976]) ** [2, 2, 1.5] * np.exp([1, 0, -1])
    assert analysis.probabilities == pytest.approx(0.985 * fitted / fitted.sum() + 0.005, abs=1e-4)
    assert analysis.not_ruled_out == ("A", model.classes[2])
    assert model.description.predictive_values == (0.75, 0.5, None)


def test_a_run_of_version_1_scores_its_patient_as_it_did_and_shows_its_results():
    scorer = load_model(HERE / "run-1").scorer_for("features-1")
    analysis = analyse_bag(read_bag(HERE / "features-1.h5"), scorer.model)
    assert scorer.fold == 1
    assert analysis.probabilities == pytest.approx([0.53188, 0.46812], abs=1e-4)
    evaluation = read_evaluation(HERE / "run-1")
    assert (len(evaluation.slides), evaluation.metrics["accuracy"]["mean"]) == (8, 0.75)
    assert evaluation.metrics["by_slide"]["predictive_value"]["B"]["value"] == pytest.approx(4 / 6)


def test_a_run_from_a_newer_release_asks_for_an_upgrade(tmp_path):
    run = shutil.copytree(HERE / "run-1", tmp_path / "run")
    (run / "run.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(TPMILError, match="run was written by a newer TPMIL"):
        load_model(run)


def test_features_from_a_newer_release_ask_for_an_upgrade_whatever_their_layout(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["feats"], file.attrs["tpmil_format"] = [[1.0]], 3
    with pytest.raises(TPMILError, match=r"a\.h5 was written by a newer TPMIL"):
        read_bag(tmp_path / "a.h5")


@pytest.fixture
def slide(home, tmp_path):
    """A slide whose file says 0.25 µm/px, and a home in which version 1 corrected that to 0.5."""
    home.mkdir()
    shutil.copy(HERE / "reviews-1.sqlite", home / "reviews.sqlite")
    shutil.copy(HERE / "settings-1.json", home / "settings.json")
    return shutil.copy(HERE / "slide.tiff", tmp_path / "slide.tiff")


@pytest.mark.parametrize("written", [False, True], ids=["only read", "migrated on disk"])
def test_reviews_and_settings_of_version_1_open_whole(slide, home, tmp_path, written):
    (reviewed := tmp_path / "slide.svs").write_bytes(b"one slide")
    if written:
        Settings().set("anything", 1)
    unchanged = (home / "reviews.sqlite").read_bytes() == (HERE / "reviews-1.sqlite").read_bytes()
    assert unchanged != written
    assert reviews_of(reviewed) == [REVIEW]
    (migrated,) = annotations_on(reviewed)
    assert migrated == Annotation(
        outline([(0, 0), (500, 10), (20, 700)]), "", 1, "Reader", REVIEW.time
    )
    assert saved_corrections([slide, reviewed]) == {slide: Corrections(0.5)}
    history = History(Library(PathAllowlist()))
    paths = [Path("/data", name) for name in ("slides", "run", "labels.csv", "features")]
    assert history.projects == [Project(*paths[:3], "subtype", paths[3])]
    assert (history.readers, Settings().get("fast")) == (["Reader"], True)
    assert Settings().get("evaluations") == ["/data/validation"]


@pytest.mark.parametrize("written", [False, True], ids=["only read", "migrated on disk"])
def test_regions_in_reviews_of_version_2_keep_their_authors(home, tmp_path, written):
    """A drew squares 1 and 2, then removed 2 and drew 3. B kept 1, removed 3, and drew 4."""
    home.mkdir()
    shutil.copy(HERE / "reviews-2.sqlite", home / "reviews.sqlite")
    (slide := tmp_path / "slide.svs").write_bytes(b"one slide")
    if written:
        Settings().set("anything", 1)
    found = [(r.shape.bounds[0], r.number, r.author, r.time.day) for r in annotations_on(slide)]
    assert found == [(100, 1, "A", 1), (400, 2, "B", 3), (300, 4, "A", 2)]
    assert [review.reviewer for review in reviews_of(slide)] == ["B", "A", "A"]
    assert saved_corrections([slide]) == {slide: Corrections(0.25, keep_ink=True)}


def test_regions_in_a_database_of_version_3_and_in_their_export_are_the_same(home):
    home.mkdir()
    shutil.copy(HERE / "reviews-3.sqlite", home / "reviews.sqlite")
    with tpmil.open_slide(HERE / "slide.tiff") as slide:
        exported = read_annotations(HERE / "regions-1.geojson", Scan.of(slide)).annotations
    assert annotations_on(HERE / "slide.tiff") == exported
    found = [(each.number, each.name, each.author, each.shape.area) for each in exported]
    assert found == [(1, "Tumour", "A", 9600), (3, "Ignore*", "B", 2500)]


def test_losing_the_database_does_not_bring_back_the_scales_of_version_1(slide, home):
    save_corrections(slide, Corrections(0.3))
    (home / "reviews.sqlite").unlink()
    assert saved_corrections([slide]) == {}
    assert (home / "settings-1.json").read_bytes() == (HERE / "settings-1.json").read_bytes()


def test_features_in_the_cache_of_version_1_are_not_encoded_again(slide, home, encoded):
    (home / "cache/features").mkdir(parents=True)
    shutil.copy(HERE / "slide-features-1.h5", home / "cache/features/0123456789abcdef0123.h5")
    expected = tpmil.analyse(features=HERE / "slide-features-1.h5").probabilities.tolist()
    with tpmil.open_slide(slide) as opened:
        assert tpmil.analyse(opened).probabilities.tolist() == pytest.approx(expected, abs=1e-5)
    assert encoded == []
