"""Through the commands and Python: no result is wrong or lost, and no slide is encoded twice."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import tpmil as api
from tests.cohorts import write_cohort
from tests.drawing import PINK, PURPLE, draw, write_slide
from tests.models import write_features, write_model, write_run
from tpmil.features.bag import Bag
from tpmil.features.files import write_bag
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.slides.grid import PatchGrid
from tpmil.tables import read_table

FINAL, HELD_OUT = "Adenocarcinoma", "Small cell"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def predictions(out):
    return read_table(out / "predictions.csv").set_index("slide_id").prediction.to_dict()


def small_slide(path, colour=PINK, seed=0):
    return write_slide(path, draw((512, 256), blobs=[(0.5, 0.5, 2, colour)], seed=seed))


def test_a_training_patient_without_a_label_is_scored_by_the_held_out_fold(tpmil, tmp_path, out):
    run, sheet = write_run(tmp_path / "run", {"P22-first": "P22"}), tmp_path / "sheet.csv"
    for name in "P22-recut", "new":
        write_features(tmp_path / "features" / f"{name}.pt")
    sheet.write_text(f"slide_id,case_id,label\nP22-recut,P22,\nnew,P23,{FINAL}\n")
    tpmil("predict", tmp_path / "features", "--model", run, "--labels", sheet, "--out", out)
    assert predictions(out) == {"P22-recut": HELD_OUT, "new": FINAL}


@pytest.mark.usefixtures("short_epochs")
def test_a_run_knows_its_patients_unlabelled_slides_without_the_sheet(tpmil, tmp_path, out):
    write_cohort(tmp_path)
    sheet, run = tmp_path / "labels.csv", tmp_path / "run"
    sheet.write_text(sheet.read_text() + "recut,A-patient3,\n")
    quick = "--folds=2", "--epochs=1", "--workers=1"
    tpmil("train", "--features", tmp_path / "features", "--labels", sheet, "--out", run, *quick)
    torch.save(torch.rand(8, 16), tmp_path / "recut.pt")
    (fold,) = read_table(run / "predictions.csv").query("case_id == 'A-patient3'").fold
    assert (
        f"fold {fold}" in tpmil("predict", tmp_path / "recut.pt", "--model", run, "--out", out).said
    )


def test_checkpoints_that_differ_only_in_their_classifier_give_two_results(tpmil, tmp_path, out):
    features, answers = write_features(tmp_path / "a.pt"), []
    for favourite in 0, 1:
        model = write_model(tmp_path / "m.safetensors", favourite)
        tpmil("predict", features, "--model", model, "--out", out)
        answers.append(predictions(out)["a"])
    assert answers == [FINAL, HELD_OUT]


def test_a_loaded_model_is_not_changed_by_overwriting_its_files(tmp_path):
    run = api.load_model(write_run(tmp_path / "run", {"seen": "P1"}))
    for name in "model", "fold_0":
        write_model(tmp_path / "run" / f"{name}.safetensors", 2)
    files = [write_features(tmp_path / f"{name}.pt") for name in ("new", "seen")]
    assert [api.analyse(model=run, features=file).prediction for file in files] == [FINAL, HELD_OUT]


def test_the_checkpoint_inside_a_run_stands_for_the_run(tpmil, tmp_path, out):
    model = write_run(tmp_path / "lung", {"a": "P1"}) / "model.safetensors"
    tpmil(
        "predict",
        write_features(tmp_path / "a.pt"),
        "--model",
        model,
        "--out",
        out,
        "--export=report",
    )
    assert predictions(out) == {"a": HELD_OUT}
    assert "<dd>lung</dd>" in (out / "a/report.html").read_text("utf-8")


@pytest.mark.usefixtures("short_epochs")
def test_extract_train_and_predict_encode_each_slide_once(tpmil, tmp_path, out, encoded, home):
    slides, features, run = (tmp_path / name for name in ("slides", "features", "run"))
    for n in range(8):
        small_slide(slides / f"s{n}.tiff", (PINK, PURPLE)[n % 2], n)
    sheet = tmp_path / "labels.csv"
    sheet.write_text("slide_id,label\n" + "".join(f"s{n},{'AB'[n % 2]}\n" for n in range(8)))
    tpmil("predict", slides / "s0.tiff", "--out", tmp_path / "before")
    tpmil("extract", slides, "--out", features)
    tpmil(
        "predict",
        (slides / "s1.tiff").rename(tmp_path / "renamed.tiff"),
        "--out",
        tmp_path / "demo",
    )
    quick = "--folds=2", "--epochs=1", "--workers=1"
    tpmil("train", "--features", features, "--labels", sheet, "--out", run, *quick)
    shutil.rmtree(home)  # As on another machine, where only the run knows of the features.
    assert tpmil("predict", slides, "--model", run, "--out", out).status == 0
    assert sum(encoded) == 8 * 2


def test_overlapping_patches_count_each_spot_once(tpmil, tmp_path, out):
    """Nine by nine patches of 128 µm at half steps cover a square of 640 µm: 0.41 mm²."""
    coords = 128 * np.indices((9, 9)).reshape(2, -1).T
    bag = Bag("a", torch.ones(81, 1024), PatchGrid(coords, 256), DEFAULT_RECIPE)
    write_bag(bag, tmp_path / "a.h5")
    model = write_model(tmp_path / "m.safetensors", 0)
    tpmil("predict", tmp_path / "a.h5", "--model", model, "--out", out, "--export=report")
    assert "0.41 mm² · 100%" in (out / "a/report.html").read_text("utf-8")


def test_a_rerun_that_loses_its_slides_keeps_the_earlier_files(tpmil, tmp_path, out):
    slides = [small_slide(tmp_path / "slides" / f"{n}.tiff", seed=n) for n in range(2)]
    tpmil("predict", *slides, "--out", out)
    before = {path: path.read_bytes() for path in out.glob("*/patches.csv")}
    table = (out / "predictions.csv").read_bytes()
    (tmp_path / "slides").rename(tmp_path / "away")
    for _ in range(2):
        outcome = tpmil("predict", *slides, "--out", out)
        assert (outcome.status, len(outcome.complaints)) == (1, 2)
    assert len(before) == 2 and all(path.read_bytes() == kept for path, kept in before.items())
    assert (out / "predictions-earlier.csv").read_bytes() == table
    (tmp_path / "away").rename(tmp_path / "slides")
    assert tpmil("predict", *slides, "--out", out).said.count("finished earlier") == 2


def test_changing_a_slides_permissions_changes_nothing(tpmil, tmp_path, out):
    slide = small_slide(tmp_path / "a.tiff")
    tpmil("predict", slide, "--out", out)
    slide.chmod(0o444)
    assert "finished earlier" in tpmil("predict", slide, "--out", out).said


def test_a_home_that_cannot_be_written_costs_only_the_cache(tpmil, tmp_path, out, home):
    home.write_text("Not a folder, which stops even root.")
    slide = small_slide(tmp_path / "a.tiff")
    assert tpmil("predict", slide, "--out", out, "--overlap=0.5").status == 0
    assert tpmil("extract", slide, "--out", tmp_path / "features").status == 0
    assert len(read_table(out / "a/cells.csv")) == 8


@pytest.mark.parametrize("command", ["extract", "predict"])
def test_a_second_command_on_one_folder_is_refused(tpmil, tmp_path, out, monkeypatch, command):
    from tpmil.features.encoder import Encoder

    words, second, call = (
        [command, small_slide(tmp_path / "a.tiff"), "--out", out],
        [],
        Encoder.__call__,
    )

    def meanwhile(self, patches):
        second.append(subprocess.run([sys.executable, "-m", "tpmil", *words], capture_output=True))
        return call(self, patches)

    monkeypatch.setattr(Encoder, "__call__", meanwhile)
    assert tpmil(*words).status == 0
    assert second[0].returncode == 1 and b"Another command is writing to" in second[0].stderr
