import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.cohorts import write_cohort
from tests.drawing import PINK, corrupt_tile, draw, write_slide
from tpmil.analysis.scoring import UNFAMILIAR
from tpmil.cli.main import main
from tpmil.demo.cohort import draw_slide
from tpmil.features.bag import Bag
from tpmil.features.files import read_bag, write_bag
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.files import demo_model_path
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.pipeline.prediction.job import PredictJob
from tpmil.slides.grid import PatchGrid
from tpmil.tables import read_table

SMALL = draw((512, 512), blobs=[(0.5, 0.5, 0.45, PINK)])
FILES = {"patches.csv", "attention.png", "prototypes.png", "qupath.geojson", "report.html"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predict(tpmil, out):
    """Gives the outcome, and predictions.csv by slide ID."""

    def run(*words):
        outcome = tpmil("predict", *words, "--out", out)
        return outcome, read_table(out / "predictions.csv").set_index("slide_id")

    return run


@pytest.fixture(scope="module")
def trusting(tmp_path_factory):
    """The demo model, made to find nothing unfamiliar."""
    path = tmp_path_factory.mktemp("model") / "trusting.safetensors"
    write_checkpoint(replace(read_checkpoint(demo_model_path()), reference=None), path)
    return path


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Holds features/ without a recipe or places, labels.csv, and the run/ trained on them."""
    folder = tmp_path_factory.mktemp("cohort")
    write_cohort(folder)
    options = {"features": "features", "labels": "labels.csv", "out": "run"}
    paths = [f"--{option}={folder / name}" for option, name in options.items()]
    with pytest.raises(SystemExit, match="0"):
        main(["train", *paths, "--folds=3", "--epochs=2", "--workers=1", "--device=cpu"])
    return folder


def write_features(path, coords=((0, 0), (256, 0))):
    features = torch.rand(len(coords), 1024)
    write_bag(Bag(path.stem, features, PatchGrid(np.array(coords), 256), DEFAULT_RECIPE), path)
    return path


def names(folder):
    return {path.name for path in folder.glob("[!.]*")}


def test_a_real_slide_is_unfamiliar_to_the_demo_model_and_gets_all_its_files(
    predict, real_data, out
):
    slide = real_data / "slides/CMU-1-Small-Region.svs"
    outcome, table = predict(slide, "--export", "png,geojson,report")
    row, classes = table.loc[slide.stem], read_checkpoint(demo_model_path()).classes
    assert (outcome.status, row.status, row.prediction) == (0, "unfamiliar", "")
    chances = [f"p_{name}" for name in classes]
    assert list(table) == ["status", "prediction", *chances, "message", "not_ruled_out"]
    assert row.filter(like="p_").sum() == pytest.approx(1) and UNFAMILIAR in row.message
    assert not any(name in outcome.said for name in classes)
    assert names(out / slide.stem) == FILES
    patches = read_table(out / slide.stem / "patches.csv")
    distances = [f"d_{name}" for name in (*classes, "negative")]
    assert list(patches) == ["x", "y", "size", "attention", "prototype", *distances]
    assert patches.attention.sum() == pytest.approx(1)
    assert ("d_" + patches.prototype == patches[distances].idxmin(axis=1)).all()


def test_scans_at_20x_and_40x_get_the_same_answer(predict, tmp_path):
    for name, mpp in ("20x", 0.5), ("40x", 0.25):
        options = {"size": (1280, 1024), "mpp": mpp, "tumour_share": 0.7}
        draw_slide(tmp_path / f"{name}.tiff", "Squamous", 3, **options)
    _, table = predict(tmp_path)
    coarse, fine = table.filter(like="p_").to_numpy()
    assert coarse == pytest.approx(fine, abs=0.05)
    assert (table.p_Squamous > 0.5).all()


def test_each_slide_gets_its_own_status_and_none_stops_the_others(predict, trusting, tmp_path, out):
    slides = tmp_path / "slides"
    for name in "007", "one/twin", "two/twin":
        write_slide(slides / f"{name}.tiff", SMALL)
    corrupt_tile(write_slide(slides / "damaged.tiff", SMALL), 0, 0)
    write_slide(slides / "blank.tiff", draw((512, 512), blobs=()))
    write_slide(slides / "unscaled.tiff", SMALL, mpp=None)
    outcome, table = predict(slides, "--model", trusting)
    assert outcome.status == 1
    assert table.status.to_dict() == {
        "007": "ok",
        "blank": "no_tissue",
        "damaged": "partial",
        "one/twin": "failed",
        "two/twin": "failed",
        "unscaled": "failed",
    }
    scored = table.status.isin(["ok", "partial"])
    assert (table.prediction != "").equals(scored)
    assert table.filter(like="p_").notna().all(axis=1).equals(scored)
    assert (
        "1 patch could" in table.message["damaged"] and "--slide-mpp" in table.message["unscaled"]
    )
    assert table.message[["one/twin", "two/twin"]].str.contains("one.*two.*same ID").all()
    assert names(out) == {"predictions.csv", "007", "damaged"}


def test_slide_mpp_serves_only_slides_without_a_scale(predict, tmp_path, out):
    write_slide(tmp_path / "scaled.tiff", SMALL)
    write_slide(tmp_path / "unscaled.tiff", SMALL, mpp=None)
    assert predict(tmp_path, "--slide-mpp", 0.25)[0].status == 0
    sizes = [read_table(out / name / "patches.csv")["size"][0] for name in ("scaled", "unscaled")]
    assert sizes == [256, 512]


def test_given_features_nothing_is_encoded(predict, tmp_path, out, monkeypatch):
    monkeypatch.setattr(
        "tpmil.pipeline.slide.analyse.encode_slide", lambda *_, **__: pytest.fail("encoded")
    )
    slides = [write_slide(tmp_path / f"{name}.tiff", SMALL) for name in ("a", "other", "lacking")]
    write_features(tmp_path / "features/a.h5", [(7, 9), (263, 9)])
    write_features(tmp_path / "features/other.h5", [(9000, 0)])
    _, table = predict(*slides, "--features", tmp_path / "features")
    assert read_table(out / "a/patches.csv").x.tolist() == [7, 263]
    assert "made from another scan" in table.message["other"]
    assert "no file for lacking" in table.message["lacking"]


def test_a_model_with_an_incomplete_recipe_refuses_slides_and_says_why(predict, cohort, tmp_path):
    outcome, table = predict(write_slide(tmp_path / "a.tiff", SMALL), "--model", cohort / "run")
    assert (outcome.status, table.status["a"]) == (1, "failed")
    assert "cannot analyse raw slides" in table.message["a"]

    slide = write_slide(tmp_path / "A0.tiff", SMALL)
    given = "--model", cohort / "run", "--features", cohort / "features"
    outcome, table = predict(slide, *given, "--overlap=0.5")
    assert outcome.status == 0 and "No finer map: The model’s training" in table.message["A0"]


def test_a_slide_gets_the_probability_that_its_run_gave_it(predict, cohort):
    _, table = predict(cohort / "features", "--model", cohort / "run")
    trained = read_table(cohort / "run/predictions.csv").set_index("slide_id").loc[table.index]
    assert table.p_A.tolist() == pytest.approx(trained.p_A.tolist(), abs=1e-6)
    assert all(f"fold {trained.fold[name]}" in text for name, text in table.message.items())


def test_labels_give_metrics_that_go_with_their_predictions(predict, cohort, tmp_path, out):
    sheet = tmp_path / "labels.csv"
    sheet.write_text("slide_id,case_id,label\nA0,p,a\nA1,p,A\nA2,q,B\nB2,r,B\nabsent,s,B\n")
    inputs = cohort / "features", "--model", cohort / "run"
    outcome, table = predict(*inputs, "--labels", sheet)
    metrics = json.loads((out / "metrics.json").read_text())
    assert (outcome.status, metrics["slides"], metrics["patients"]) == (0, 4, 3)
    labelled = table[table.label != ""]
    right = (labelled.p_A > 0.5) == (labelled.label == "A")
    assert metrics["by_slide"]["accuracy"]["value"] == right.mean() == 0.75
    assert "10 inputs with no label" in outcome.said and "absent" in outcome.said
    predict(*inputs)
    assert not (out / "metrics.json").exists()


def test_umap_adds_its_columns_and_the_prototypes(predict, trusting, tmp_path, out):
    predict(write_features(tmp_path / "a.h5"), "--export", "umap", "--model", trusting)
    assert read_table(out / "a/patches.csv")[["umap_x", "umap_y"]].notna().all(axis=None)
    prototypes = read_table(out / "a/prototypes.csv")
    assert list(prototypes) == ["prototype", "umap_x", "umap_y"]
    assert prototypes.prototype.iloc[-1] == "negative"


def test_a_second_failing_run_leaves_the_fullest_table_aside(predict, tmp_path, out):
    files = [write_features(tmp_path / f"{name}.h5") for name in "abc"]
    predict(*files)
    whole = (out / "predictions.csv").read_bytes()
    for path in files[:2]:
        path.write_text("damaged since")
        assert "predictions-earlier.csv" in predict(*files)[0].said
        assert (out / "predictions-earlier.csv").read_bytes() == whole


def test_a_users_own_reports_are_left_alone_when_results_are_kept_aside(predict, tmp_path, out):
    files = [write_features(tmp_path / f"{name}.h5") for name in "ab"]
    predict(*files)
    for name in "report.html", "report-earlier.html":
        (out / name).write_text(f"My own {name}")
    files[0].write_text("damaged since")
    assert "predictions-earlier.csv" in predict(*files)[0].said
    for name in "report.html", "report-earlier.html":
        assert (out / name).read_text() == f"My own {name}"


def test_earlier_results_are_not_taken_for_slides(predict, tmp_path, out):
    features = write_features(tmp_path / "a.h5")
    predict(tmp_path, "--export", "png")
    features.write_text("damaged since")
    _, table = predict(tmp_path, tmp_path)
    assert table.status.to_dict() == {"a": "failed"} and "damaged" in table.message["a"]


def test_a_rerun_skips_a_slide_until_anything_that_decides_its_files_changes(
    predict, trusting, tmp_path, out, monkeypatch
):
    scored, make = [], PredictJob._make_files
    monkeypatch.setattr(PredictJob, "_make_files", lambda *given: scored.append(1) or make(*given))
    features = write_features(tmp_path / "a.h5")

    def skipped(*options):
        scored.clear()
        said = predict(features, *options)[0].said
        assert ("finished earlier" in said) == (not scored)
        return not scored

    assert not skipped()
    first = (out / "predictions.csv").read_bytes()
    assert skipped() and (out / "predictions.csv").read_bytes() == first
    for change in lambda: write_features(features), (out / "a/patches.csv").unlink:
        change()
        assert not skipped() and skipped()
    options = []
    for option in f"--model={trusting}", "--export=geojson", "--slide-mpp=1", "--precision=fp32":
        options.append(option)
        assert not skipped(*options) and skipped(*options)


def test_a_rerun_tries_lost_patches_again(predict, tmp_path):
    slide = corrupt_tile(write_slide(tmp_path / "a.tiff", SMALL), 0, 0)
    said = [predict(slide)[0].said for _ in range(2)]
    assert said[0] == said[1] and "1 patch could" in said[1]


@pytest.mark.parametrize(
    ("precision", "note"), [("int8", "fast mode (int8)"), ("bf16", "bf16: int8 was not")]
)
def test_what_became_of_int8_is_said(predict, tmp_path, monkeypatch, precision, note):
    bag = replace(read_bag(write_features(tmp_path / "a.h5")), precision=precision)
    monkeypatch.setattr("tpmil.pipeline.slide.analyse.encode_slide", lambda *_, **__: bag)
    outcome, table = predict(write_slide(tmp_path / "a.tiff", SMALL), "--precision=int8")
    assert note in outcome.said and note in table.message["a"]
    assert table.message["a"].count("int8") == 1


def test_an_unforeseen_error_costs_one_slide(predict, tmp_path, monkeypatch):
    def encode(*_, **__):
        raise MemoryError

    monkeypatch.setattr("tpmil.pipeline.slide.analyse.encode_slide", encode)
    _, table = predict(write_slide(tmp_path / "a.tiff", SMALL), write_features(tmp_path / "b.h5"))
    assert table.status.to_dict() == {"a": "failed", "b": "unfamiliar"}
    assert "MemoryError" in table.message["a"]


def test_a_training_run_is_never_written_over(tpmil, cohort):
    outcome = tpmil("predict", cohort / "features", "--out", cohort / "run")
    assert outcome.status == 1 and "is a training run" in outcome.complaints[0]


@pytest.mark.parametrize("role", ["slide", "checkpoint"])
def test_a_file_that_is_not_what_it_should_be_gets_one_sentence(tpmil, tmp_path, out, role):
    notes = tmp_path / "notes.txt"
    notes.write_text("hello")
    model = notes if role == "checkpoint" else demo_model_path()
    outcome = tpmil("predict", notes, "--model", model, "--out", out)
    (sentence,) = outcome.complaints
    assert outcome.status == 1 and ". " not in sentence
    assert sentence.startswith("notes.txt is not a") and role in sentence


@pytest.mark.parametrize(
    "option", ["--export=pdf", "--slide-mpp=0", "--precision=fp4", "--overlap=50"]
)
def test_wrong_usage_exits_with_2_and_writes_nothing(tpmil, tmp_path, out, option):
    assert tpmil("predict", tmp_path, "--out", out, option).status == 2
    assert not out.exists()


def test_a_cached_slide_is_predicted_without_the_libraries_that_are_slow_to_import(tpmil, tmp_path):
    slide = write_slide(tmp_path / "a.tiff", draw((512, 512)))
    assert tpmil("predict", slide, "--out", tmp_path / "first").status == 0
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "tpmil",
        "predict",
        slide,
        "--out",
        "again",
    ]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert imported & {"torch", "timm", "sklearn", "umap", "streamlit"} == {"torch"}
