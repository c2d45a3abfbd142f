import json
import math
import shutil
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file
from typer import Typer
from typer.testing import CliRunner

import tpmil
from tests.cohorts import write_cohort
from tpmil.analysis.scoring import analyse_bag
from tpmil.cli.train import train
from tpmil.errors import TPMILError
from tpmil.features.files import read_bag
from tpmil.features.recipe import Recipe
from tpmil.model.run import load_model
from tpmil.progress import Stopped
from tpmil.tables import read_table
from tpmil.training.crossvalidation import learning_curves, train_run


def arguments(cohort, out, *more):
    inputs = ["--features", cohort / "features", "--labels", cohort / "labels.csv", "--out", out]
    quick = ["--folds", 3, "--epochs", 2, "--workers", 1, "--device", "cpu"]
    return [str(word) for word in (*inputs, *quick, *more)]


def run_train(*words):
    command = Typer()
    command.command()(train)
    result = CliRunner().invoke(command, arguments(*words), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def undated(folder):
    """Two files say when, and by which command, a run was made."""
    return contents(folder) | dict.fromkeys(["run.json", "report.html"])


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    write_cohort(folder)
    return folder


@pytest.fixture(scope="module")
def run(cohort):
    run_train(cohort, cohort / "run")
    return cohort / "run"


def test_a_run_holds_its_models_and_tables(cohort, run):
    tables = {"predictions.csv", "history.csv", "splits.csv", "metrics.json", "run.json"}
    tables |= {"patients.csv"}
    models = {f"{name}.safetensors" for name in ("model", "fold_0", "fold_1", "fold_2")}
    assert set(contents(run)) == tables | models | {"cohort.csv", "report.html"}
    columns = ["slide_id", "case_id", "fold", "label", "prediction", "p_A", "p_B", "status"]
    assert list(read_table(run / "predictions.csv")) == [*columns, "not_ruled_out"]
    assert json.loads((run / "run.json").read_text())["features"] == str(cohort / "features")
    history, metrics = read_table(run / "history.csv"), json.loads(contents(run)["metrics.json"])
    assert len(history) == 6 and len(metrics["auc"]["folds"]) == 3
    assert metrics["final_epochs"] == math.ceil(history.epoch[history.best].median())
    description = load_model(run).model.description
    assert (description.slides, description.patients) == (14, 12)
    assert description.auc == metrics["auc"]["mean"] > 0.9


def test_a_slide_gets_the_same_probability_from_the_table_and_from_the_loaded_run(cohort, run):
    loaded, predictions = load_model(run), read_table(run / "predictions.csv")
    assert len(predictions) == 14
    for row in predictions.itertuples():
        bag = read_bag(cohort / "features" / f"{row.slide_id}.pt")
        analysis = analyse_bag(bag, loaded.scorer_for(row.slide_id).model)
        assert analysis.probabilities == pytest.approx([row.p_A, row.p_B], abs=1e-6)


def test_a_fold_learns_nothing_from_its_test_slides(run, tmp_path):
    write_cohort(tmp_path)
    for slide in read_table(run / "splits.csv").query("fold == 0 and role == 'test'").slide_id:
        path = tmp_path / "features" / f"{slide}.pt"
        torch.save(torch.load(path) + 5, path)
    run_train(tmp_path, tmp_path / "run")
    for fold, is_same in (0, True), (1, False):
        one, other = (load_file(f / f"fold_{fold}.safetensors") for f in (tmp_path / "run", run))
        assert all(torch.equal(one[name], other[name]) for name in one) == is_same


def test_a_run_killed_on_two_cores_and_resumed_on_one_equals_an_unbroken_run(cohort, run, tmp_path):
    out = tmp_path / "run"
    start = [sys.executable, "-c", "from tpmil.cli.main import main; main()", "train"]
    with subprocess.Popen(
        start + arguments(cohort, out, "--workers", 2), stdout=subprocess.PIPE
    ) as process:
        while not any(out.glob("fold_*")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
        process.communicate(timeout=60)  # The pipe stays open for as long as any worker lives.
    assert not (out / "model.safetensors").exists()
    assert "already holds this run" in run_train(cohort, out)
    assert undated(out) == undated(run)
    made = json.loads((out / "run.json").read_text())["provenance"]
    assert (made["options"]["workers"], made["resumed"][0]["options"]["workers"]) == (2, 1)


def test_a_stopped_run_shows_the_epochs_so_far_as_its_history_will_have_them(cohort, run, tmp_path):
    def stop(progress):
        if len(learning_curves(tmp_path)) == 3:
            raise Stopped

    options = {"folds": 3, "epochs": 2, "workers": 1, "device": "cpu", "progress": stop}
    with pytest.raises(Stopped):
        tpmil.train(cohort / "features", cohort / "labels.csv", tmp_path, **options)
    columns = ["fold", "epoch", "train_loss", "val_loss", "val_auc"]
    assert learning_curves(tmp_path)[columns].equals(read_table(run / "history.csv")[columns][:3])


def test_a_finished_run_is_reported_again_and_not_touched(cohort, run):
    before = {path: path.stat().st_mtime_ns for path in run.iterdir()}
    assert "AUC 1.000 0.500" in " ".join(run_train(cohort, run).split())
    assert {path: path.stat().st_mtime_ns for path in run.iterdir()} == before


def test_another_run_is_never_overwritten(cohort, run, tmp_path):
    before = contents(run)
    write_cohort(tmp_path, seed=1)
    for words, message in (
        ((cohort, run, "--seed", 1), "differs in: seed"),
        ((tmp_path, run), "differs in: cohort"),
        ((cohort, tmp_path), "already in use"),
    ):
        with pytest.raises(TPMILError, match=message):
            run_train(*words)
    assert contents(run) == before


def test_a_run_from_a_newer_release_is_not_resumed(cohort, tmp_path):
    (tmp_path / "run.json").write_text('{"format": 2}')
    with pytest.raises(TPMILError, match="newer TPMIL"):
        run_train(cohort, tmp_path)


@pytest.mark.usefixtures("short_epochs")
def test_bags_of_one_patch_can_be_trained_on(tmp_path):
    write_cohort(tmp_path)
    for path in (tmp_path / "features").iterdir():
        torch.save(torch.load(path)[:1].clone(), path)
    run_train(tmp_path, tmp_path / "run", "--folds", 2, "--epochs", 1)
    assert read_table(tmp_path / "run/history.csv").train_loss.notna().all()
    assert read_table(tmp_path / "run/predictions.csv").p_A.between(0, 1).all()


def test_one_fixed_split_with_a_baseline_and_a_recipe(cohort, tmp_path):
    (tmp_path / "split.csv").write_text("train,test\nA0,A1\nA2,B6\nA3\nA4\nB0\nB2\nB3\n")
    recipe = ["--encoder", "resnet18.a1_in1k", "--mpp", 1, "--patch-size", 96, "--input-size", 64]
    options = ["--method", "clam", "--splits", tmp_path / "split.csv", "--description", "Toy"]
    output = run_train(cohort, tmp_path / "run", *options, *recipe)
    assert output.index("both sides of the split: A-patient0") < output.index("Training")
    assert list(read_table(tmp_path / "run" / "predictions.csv").slide_id) == ["A1", "B6"]
    model = load_model(tmp_path / "run").model
    assert model.recipe == Recipe("resnet18.a1_in1k", 1, 96, 64)
    assert (model.method, model.prototypes, model.description.text) == ("clam", (), "Toy")
    assert model.reference is not None
    report = (tmp_path / "run/report.html").read_text("utf-8")
    assert "estimated on 1 split into" in report and "12 that no fold tested" in report


@pytest.mark.usefixtures("short_epochs")
def test_awkward_class_names_and_a_normal_class_come_through(tmp_path):
    write_cohort(tmp_path, ("A", "normal"))
    sheet = tmp_path / "labels.csv"
    sheet.write_text(sheet.read_text().replace(",A\n", ",=1+1\n").replace(",normal\n", ",0\n"))
    run_train(tmp_path, tmp_path / "run", "--normal-class", "0", "--epochs", 1)
    assert load_model(tmp_path / "run").model.prototypes == ("=1+1", "negative")
    assert set(read_table(tmp_path / "run" / "predictions.csv").label) == {"=1+1", "0"}


def as_if_from_the_first_release(run, folder):
    shutil.copytree(run, folder)
    settings = json.loads((folder / "run.json").read_text())
    del settings["training_version"]
    (folder / "run.json").write_text(json.dumps(settings | {"training": {"halve_bags": True}}))


def test_a_run_that_the_last_release_left_unfinished_starts_again(cohort, run, tmp_path):
    as_if_from_the_first_release(run, out := tmp_path / "run")
    (out / "model.safetensors").unlink()
    (out / ".unfinished").mkdir()
    (out / ".unfinished" / "fold_1_state.pt").write_text("weights of another method")
    assert "so the run starts again" in run_train(cohort, out)
    assert contents(out)["model.safetensors"] == contents(run)["model.safetensors"]


def test_a_run_that_the_last_release_finished_is_kept(cohort, run, tmp_path):
    as_if_from_the_first_release(run, out := tmp_path / "run")
    before = contents(out)
    assert "as another release trained it" in run_train(cohort, out)
    assert contents(out) == before


def test_a_run_says_how_far_its_maps_can_be_trusted(cohort, run):
    maps = load_model(run).metrics["maps"]
    assert (maps["main_is_label"], maps["no_tumour"]) == (1, 0)
    assert "main subtype matches the label on 100%" in run_train(cohort, run)


def test_the_copies_of_large_slides_are_gone_after_a_run(tmp_path, monkeypatch):
    monkeypatch.setattr("tpmil.cohort.members.LARGE_BAG", 8)
    write_cohort(tmp_path)
    out, copies = tmp_path / "run", set()
    options = {"method": "abmil", "folds": 2, "epochs": 1, "workers": 1}

    def look(progress):
        copies.update(out.rglob("*.float16"))

    tpmil.train(tmp_path / "features", tmp_path / "labels.csv", out, progress=look, **options)
    assert len(copies) == 14 and not list(out.glob(".*"))


def test_a_gpu_that_runs_out_of_memory_gets_one_fold_and_then_none(cohort, tmp_path, monkeypatch):
    tried = []

    def crowded(plan, device, workers, progress):
        tried.append((device, workers))
        if device != "cpu":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return train_run(plan, device, 1, progress)

    monkeypatch.setattr(
        "tpmil.pipeline.training.train.choose_device", lambda _: torch.device("cuda")
    )
    monkeypatch.setattr("tpmil.pipeline.training.train.train_run", crowded)
    output = run_train(cohort, tmp_path / "run", "--method", "abmil", "--workers", 3)
    assert tried[:2] == [("cuda", 3), ("cuda", 1)] and "goes on with the CPU" in output
    made = json.loads((tmp_path / "run" / "run.json").read_text())["provenance"]
    assert [each["device"] for each in (made, *made["resumed"])] == ["cuda", "cpu"]
    assert (tmp_path / "run" / "model.safetensors").exists()
