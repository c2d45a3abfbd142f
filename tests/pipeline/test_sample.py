"""Encoding a sample of each slide, and adding to it later."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest

import tpmil as api
from tests.cohorts import write_cohort
from tests.drawing import corrupt_tile, draw, write_slide
from tests.models import write_model
from tests.tasks import ALL_TISSUE, task_for
from tpmil.analysis.scoring import UNCHECKED
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.features.files import read_bag, write_bag
from tpmil.features.recipe import DEFAULT_ENCODER, Recipe
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.pipeline.extract import extract
from tpmil.pipeline.patterns import FindPatternsJob, stored_patterns
from tpmil.pipeline.slide.encoding import EncoderOptions, encode_slide
from tpmil.pipeline.slide.task import plan_tasks
from tpmil.pipeline.views.jobs import PrototypeSummaryJob
from tpmil.progress import Stopped, ignore_progress
from tpmil.render.wording import provenance
from tpmil.slides.grid import PatchGrid
from tpmil.slides.slide import open_slide
from tpmil.store.features import FeatureStore

RECIPE = Recipe(DEFAULT_ENCODER, mpp=0.5, patch_size=128, input_size=32)
SMALL_INPUT = "--patch-size", 128, "--input-size", 32
PATCHES = 96


@pytest.fixture
def slide(tmp_path):
    return write_slide(tmp_path / "slides/a.tiff", draw(blobs=ALL_TISSUE))


@pytest.fixture
def run(tpmil, slide, tmp_path):
    def run(*options, out="out"):
        outcome = tpmil("extract", slide, "--out", tmp_path / out, *SMALL_INPUT, *options)
        assert outcome.status == 0, outcome.complaints
        return outcome.said

    return run


def encode(path, sample=None, progress=ignore_progress):
    with open_slide(path) as slide:
        return encode_slide(slide, RECIPE, EncoderOptions(), (), progress, sample=sample)


def interrupt(path, after):
    def stop(step):
        if step.stage == "Analysing" and step.done >= after:
            raise Stopped

    with pytest.raises(Stopped):
        encode(path, progress=stop)


def test_a_file_says_that_it_is_a_sample_until_later_runs_have_added_the_rest(
    run, tmp_path, encoded
):
    def state():
        with h5py.File(tmp_path / "out/a.h5") as file:
            attributes = file.attrs["sampled_from"], file.attrs["tpmil_format"]
            return sum(encoded), len(file["features"]), *attributes

    assert "A sample of 10 of its 96 patches." in run("--sample", 10)
    assert state() == (10, 10, PATCHES, 2)
    assert "finished earlier" in run("--sample", 10)
    run("--sample", 50)
    assert state() == (50, 50, PATCHES, 2)
    assert "96 patches" in run()
    assert state() == (PATCHES, PATCHES, 0, 1)


@pytest.mark.parametrize("held", [(), ("--sample", 30)])
def test_a_file_is_never_cut_down(run, tmp_path, held):
    run(*held)
    before = (tmp_path / "out/a.h5").read_bytes()
    assert "all of it is kept" in run("--sample", 10)
    assert (tmp_path / "out/a.h5").read_bytes() == before


@pytest.mark.parametrize(
    "earlier",
    [
        lambda path: encode(path),
        lambda path: encode(path, 7),
        lambda path: encode(path, 50),
        lambda path: interrupt(path, 40),
    ],
    ids=["whole", "smaller", "larger", "interrupted"],
)
def test_a_sample_is_the_same_whatever_was_stored(run, slide, tmp_path, monkeypatch, earlier):
    run("--sample", 21, out="fresh")
    monkeypatch.setenv("TPMIL_HOME", str(tmp_path / "another home"))
    earlier(slide)
    run("--sample", 21)
    fresh, later = (read_bag(tmp_path / folder / "a.h5") for folder in ("fresh", "out"))
    assert np.array_equal(fresh.grid.coords, later.grid.coords)
    assert np.allclose(fresh.features, later.features, atol=1e-4)
    with h5py.File(fresh.path) as one, h5py.File(later.path) as other:
        assert dict(one.attrs) == dict(other.attrs)


def test_no_patch_is_encoded_twice_in_any_order_of_requests(run, slide, encoded):
    assert len(encode(slide, 5)) == len(encode(slide, 5)) == sum(encoded) == 5
    interrupt(slide, 30)
    in_flight = sum(encoded) - 33  # Batches that were under way when it stopped are not kept.
    run("--sample", 20)
    assert (len(encode(slide)), sum(encoded) - in_flight) == (PATCHES, PATCHES)


def test_a_sample_that_ends_later_does_not_replace_the_whole_slide_in_the_cache(slide, encoded):
    sample = encode(slide, 5)
    encode(slide)
    with open_slide(slide) as opened:
        FeatureStore(opened, sample.recipe, "auto").save(sample)
    assert (len(encode(slide)), sum(encoded)) == (PATCHES, PATCHES)


def test_a_slide_with_no_more_patches_than_the_sample_is_whole(slide):
    bag = encode(slide, PATCHES)
    assert (len(bag), bag.sampled_from) == (PATCHES, 0)


def test_a_sample_never_reads_the_whole_slide_for_a_checksum(slide, monkeypatch):
    for module in "pipeline.slide.encoding", "store.features":
        monkeypatch.setattr(f"tpmil.{module}.checksum", lambda path: pytest.fail("read whole"))
    encode(slide, 5)
    slide.touch()
    assert len(encode(slide, 8)) == 8


def test_an_interrupted_completion_leaves_the_sample_file_as_it_was(run, slide, tmp_path):
    def stop(step):
        if step.detail == "Analysing":
            raise KeyboardInterrupt

    run("--sample", 10)
    before = (tmp_path / "out/a.h5").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        extract(slide, tmp_path / "out", patch_size=128, input_size=32, progress=stop)
    assert (tmp_path / "out/a.h5").read_bytes() == before


def test_a_sample_counts_its_lost_patches_and_tries_them_again(run, slide):
    corrupt_tile(slide, 0, 0)
    assert "A sample of 23 of its 96 patches, and 1 lost" in run("--sample", 24)
    assert "finished earlier" not in run("--sample", 24)


@pytest.mark.parametrize("sample", [0, -5, 0.5, "10"])
def test_a_sample_is_a_positive_whole_number(slide, tmp_path, sample):
    with pytest.raises(TPMILError, match="whole number of patches"):
        extract(slide, tmp_path / "out", sample=sample)


def small_model(path, classes=("Adenocarcinoma", "Squamous", "Small cell")):
    """It takes this file's patches, and always names its first class."""
    model = read_checkpoint(write_model(path, 0))
    recipe = replace(model.recipe, patch_size=128, input_size=32)
    write_checkpoint(replace(model, recipe=recipe, classes=classes), path)
    return path


def test_a_sample_that_is_given_with_its_slide_is_completed(
    run, tpmil, slide, tmp_path, monkeypatch, encoded
):
    run("--sample", 20)
    monkeypatch.setenv("TPMIL_HOME", str(tmp_path / "a home that does not know the folder"))
    model, out = small_model(tmp_path / "m.safetensors"), tmp_path / "results"
    said = tpmil("predict", slide, "--features", tmp_path / "out", "--model", model, "--out", out)
    assert "only a sample of 1 slide" in said.said and sum(encoded) == PATCHES
    assert pd.read_csv(out / "predictions.csv").status.tolist() == ["ok"]
    assert len(pd.read_csv(out / "a/patches.csv")) == PATCHES
    with api.open_slide(slide) as opened:
        result = api.analyse(opened, api.load_model(model), features=tmp_path / "out/a.h5")
    assert (result.status, len(result.table()), sum(encoded)) == ("ok", PATCHES, PATCHES)


def test_a_sample_without_its_slide_says_so_and_gives_no_areas(run, tmp_path):
    run("--sample", 20)
    (sheet := tmp_path / "sheet.csv").write_text("slide_id,case_id,label\na,Patient,Squamous\n")
    model, out = small_model(tmp_path / "m.safetensors"), tmp_path / "results"
    table = api.predict(tmp_path / "out", out, model=model, export="report", labels=sheet)
    assert (table.status[0], table.prediction[0]) == ("sample", "Adenocarcinoma")
    (patient,) = pd.read_csv(out / "patients.csv").itertuples()
    assert (patient.status, patient.message) == ("partial", UNCHECKED)
    result = api.analyse(model=api.load_model(model), features=tmp_path / "out/a.h5")
    assert repr(result) == "<Result a: Adenocarcinoma, sample>"
    assert result.warnings[0] == UNCHECKED and "a sample of 20" in result.warnings[1]
    report = (out / "a/report.html").read_text()
    assert all("a sample of 20 of the slide’s 96" in text for text in (report, table.message[0]))
    assert "mm²" not in report and "Areas are not given" in report
    assert "1 had only a sample of their patches scored" in (out / "report.html").read_text()
    task = task_for(tmp_path / "out/a.h5", model)
    (job := PrototypeSummaryJob((task,), task.model)).run(ignore_progress)
    assert "those of a sample and not of the whole slide: a." in job.result().notes[0]


@pytest.mark.parametrize("name", ["Normal", "normal_tissue", "Non-tumour"])
def test_a_sample_is_never_called_normal(run, tmp_path, name):
    run("--sample", 20)
    model = small_model(tmp_path / "m.safetensors", (name, "A", "B"))
    (row,) = api.predict(tmp_path / "out", tmp_path / "results", model=model).to_dict("records")
    assert (row["status"], row["prediction"]) == ("failed", None) and np.isnan(row[f"p_{name}"])
    assert "a sample can miss a small deposit" in row["message"]
    run()
    assert api.predict(tmp_path / "out", tmp_path / "results", model=model).prediction[0] == name


def test_a_model_with_a_normal_class_is_not_validated_on_samples(run, slide, tmp_path):
    run("--sample", 20)
    (sheet := tmp_path / "sheet.csv").write_text("slide_id,label\na,A\n")
    given = {
        "model": small_model(tmp_path / "m.safetensors", ("Normal", "A", "B")),
        "labels": sheet,
    }
    with pytest.raises(TPMILError, match="every tumour that the model misses"):
        api.predict(tmp_path / "out", tmp_path / "results", **given)
    table = api.predict(slide, tmp_path / "results", features=tmp_path / "out", **given)
    assert table.prediction[0] == "Normal"


def test_a_sample_of_another_recipe_is_refused_and_its_slide_is_not_encoded(
    run, slide, tmp_path, encoded
):
    run("--sample", 20)
    table = api.predict(slide, tmp_path / "results", features=tmp_path / "out")
    assert "not made like the model's" in table.message[0] and sum(encoded) == 20


def test_tissue_patterns_are_found_in_samples_and_take_their_recipe(run, slide, tmp_path, encoded):
    def task():
        patterns = stored_patterns(tmp_path / "patterns.safetensors")
        return plan_tasks(patterns, [SlideRecord(slide, tmp_path / "out/a.h5")])[0]

    run("--sample", 20)
    FindPatternsJob((task(),)).run(ignore_progress)
    assert (task().model.recipe.patch_size, sum(encoded)) == (128, 20)
    assert task().record.features is None  # Its analysis goes on from the sample.


def test_a_run_on_samples_says_so_wherever_it_is_described(tpmil, tmp_path):
    write_cohort(tmp_path, ("A", "normal"))
    grid = PatchGrid(np.arange(32).reshape(16, 2) * 256, 256)
    for path in sorted((tmp_path / "features").iterdir())[:10]:
        write_bag(replace(read_bag(path), grid=grid, sampled_from=900), path.with_suffix(".h5"))
    folders = "--features", tmp_path / "features", "--out", (out := tmp_path / "run")
    quick = "--folds", 2, "--method", "mean", "--workers", 1, "--normal-class", "normal"
    said = tpmil("train", *folders, "--labels", tmp_path / "labels.csv", *quick).said
    assert "a sample of up to 16 patches for 10 of the 14 slides" in said
    assert "can miss a small deposit" in said
    assert json.loads((out / "run.json").read_text())["sample"] == 16
    card = provenance(read_checkpoint(out / "model.safetensors"))
    assert "up to 16 patches of 10 of its slides" in card["Sampling"]
    assert "For 10 of its 14 slides, the model was trained" in (out / "report.html").read_text()
    assert pd.read_csv(out / "predictions.csv").status.eq("sample").any()
