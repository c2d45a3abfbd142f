"""Files as each format version wrote them. They must open in every later release, unchanged."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import tpmil
from tests.cohorts import write_mapped_slide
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
from tpmil.pipeline.patterns import stored_patterns
from tpmil.pipeline.training.request import TrainRequest
from tpmil.render.wording import provenance
from tpmil.slides.slide import Corrections
from tpmil.store.annotations import annotations_on
from tpmil.store.corrections import save_corrections, saved_corrections
from tpmil.store.reviews import reviews_of
from tpmil.store.settings import Settings
from tpmil.tables import read_table
from tpmil.ui.state.allowlist import PathAllowlist
from tpmil.ui.state.history import History
from tpmil.ui.state.library import Library
from tpmil.ui.state.project import Project
from tpmil.ui.state.trainings import Trainings

HERE = Path(__file__).parent
# Two patches each of the tissues A, B, C and normal, as `write_mapped_slide` draws them.
FOUR_TISSUES = HERE / "drawn-features-1.h5"
# Of twelve such slides from six sites, two of them outlined, with a narrow network and no report.
APP_RUN = HERE / "run-1-from-app"
PROJECT = Project(
    Path("/data/slides"),
    Path("/data/run"),
    Path("/data/labels.csv"),
    "subtype",
    Path("/data/features"),
)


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


def test_a_taught_checkpoint_of_version_2_gives_the_map_that_it_gave():
    """It is the model of `APP_RUN`, corrected with regions that add the tissue C."""
    model = load_model(HERE / "checkpoint-2-taught.safetensors")
    result = tpmil.analyse(features=FOUR_TISSUES, model=model)
    table = result.table()
    assert (result.prediction, model.model.description.marked_patches) == (None, 8)
    assert table.prototype.tolist() == ["A", "A", "B", "B", "C", "C", "negative", "negative"]
    distances = table.filter(like="d_").iloc[0].tolist()
    assert distances == pytest.approx([0.96980, 3.29296, 2.14791, 2.73280], abs=1e-4)


def test_tissue_patterns_of_version_2_give_the_map_that_they_gave():
    model = stored_patterns(HERE / "checkpoint-2-patterns.safetensors").model
    assert model.prototypes == tuple(f"Pattern {number}" for number in range(1, 9))
    distances = analyse_bag(read_bag(FOUR_TISSUES), model).distances
    assert distances.argmin(1).tolist() == [1, 5, 3, 3, 2, 6, 0, 0]
    assert distances[0, :3] == pytest.approx([16.7147, 6.6382, 16.2121], abs=1e-3)


def test_a_run_of_version_1_scores_its_patient_as_it_did_and_shows_its_results():
    scorer = load_model(HERE / "run-1").scorer_for("features-1")
    analysis = analyse_bag(read_bag(HERE / "features-1.h5"), scorer.model)
    assert scorer.fold == 1
    assert analysis.probabilities == pytest.approx([0.53188, 0.46812], abs=1e-4)
    evaluation = read_evaluation(HERE / "run-1")
    assert (len(evaluation.slides), evaluation.metrics["accuracy"]["mean"]) == (8, 0.75)
    assert evaluation.metrics["by_slide"]["predictive_value"]["B"]["value"] == pytest.approx(4 / 6)


def test_a_run_from_the_app_scores_as_it_did_and_shows_its_results():
    run, bag = load_model(APP_RUN), read_bag(FOUR_TISSUES)
    for slide_id, fold, chance_of_a in ("s0", 0, 0.43528), ("new", None, 0.36303):
        scorer = run.scorer_for(slide_id)
        assert scorer.fold == fold
        assert analyse_bag(bag, scorer.model).probabilities[0] == pytest.approx(chance_of_a, 1e-4)
    evaluation = read_evaluation(APP_RUN)
    assert (len(evaluation.slides), evaluation.sites_held_out) == (12, True)
    assert evaluation.metrics["by_patch"]["patches"] == {"A": 2, "B": 2, "negative": 4}


def test_a_run_from_the_app_is_listed_there_with_its_request(home):
    out = shutil.copytree(APP_RUN, home / "runs/renamed")
    (training,) = Trainings(Library(PathAllowlist())).all()
    assert (training.name, training.phase) == ("renamed", "finished")
    assert training.request == TrainRequest(
        folder=Path("/data/features"),
        slides=(),
        labels=(out / "inputs/labels.csv",),
        features=Path("/data/features"),
        out=out,
        label_column="subtype",
        group_by="site",
        folds=2,
        annotations=Path("/data/regions"),
    )


def test_a_run_from_the_app_hands_on_its_folds_sites_and_regions(tmp_path):
    rng, features, out = np.random.default_rng(0), tmp_path / "features", tmp_path / "again"
    for number in range(12):
        write_mapped_slide(features / f"s{number}.h5", ["AB"[number % 2], "normal"], rng, 2)
    again = tpmil.train(features, out=out, like=APP_RUN, epochs=1, workers=1)
    assert read_table(out / "splits.csv").equals(read_table(APP_RUN / "splits.csv"))
    assert read_evaluation(out).sites_held_out
    assert (again.model.description.marked_patches, again.model.description.marked_slides) == (8, 2)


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
    assert history.projects == [PROJECT]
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


def test_reviews_corrections_and_settings_of_version_3_open_whole(home):
    home.mkdir()
    shutil.copy(HERE / "reviews-3.sqlite", home / "reviews.sqlite")
    slide = HERE / "slide.tiff"
    assert reviews_of(slide) == [replace(REVIEW, reviewer="B", blind=True), REVIEW]
    assert saved_corrections([slide]) == {slide: Corrections(0.5, keep_ink=True)}
    assert (History(Library(PathAllowlist())).projects, Settings().get("fast")) == ([PROJECT], True)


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


def test_a_sample_of_version_2_is_known_as_one_and_gains_only_the_rest(slide, tmp_path, encoded):
    (out := tmp_path / "features").mkdir()
    path = shutil.copy(HERE / "slide-features-2.h5", out / "slide.h5")
    sample = read_bag(path)
    assert (len(sample), sample.sampled_from) == (1, 2)
    os.utime(slide, ns=(0, sample.slide_modified))  # A sample has no checksum to know a copy by.
    tpmil.extract([slide], out=out, precision="fp32")
    bag, whole = read_bag(path), read_bag(HERE / "slide-features-1.h5")
    assert (encoded, bag.sampled_from) == ([1], 0)
    assert bag.grid.coords.tolist() == whole.grid.coords.tolist()
    assert bag.features.numpy() == pytest.approx(whole.features.numpy(), abs=1e-4)
