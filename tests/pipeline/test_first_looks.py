"""A worklist's two passes, as jobs."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.drawing import GLASS, PINK, PURPLE
from tests.models import write_colour_model, write_plain_slide
from tests.tasks import task_for
from tpmil.jobs.job import attempt
from tpmil.pipeline.extract import extract
from tpmil.pipeline.slide import first_look, provisional_map
from tpmil.pipeline.slide.analyse import (
    AnalyseJob,
    FirstLookJob,
    analyse_slide,
    job_after_first_look,
    worklist_job,
)
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.pipeline.slide.first_look import first_look_of
from tpmil.progress import Stopped, ignore_progress
from tpmil.store import cache

SIZE = 512, 512


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_colour_model(tmp_path_factory.mktemp("model") / "colours.safetensors")


@pytest.fixture
def task(model, tmp_path, monkeypatch):
    """A slide of 256 patches, of which a first look takes 50."""
    for name, patches in ("PATCHES", 50), ("SMALL", 100):
        monkeypatch.setattr(first_look, name, patches)
    return task_for(write_plain_slide(tmp_path / "pink.tiff", PINK, SIZE), model)


def test_a_first_look_is_no_result_and_the_result_repeats_none_of_its_patches(
    model, tmp_path, encoded
):
    task = task_for(write_plain_slide(tmp_path / "pink.tiff", PINK), model)
    worklist_job(task).run(ignore_progress)
    look = first_look_of(task)
    assert (look.answer, look.patches, look.total, sum(encoded)) == ("Tumour", 500, 1280, 500)
    assert task.outcome() is task.analysis() is None
    assert first_look_of(replace(task, options=EncoderOptions(precision="int8"))) == look
    worklist_job(task).run(ignore_progress)
    assert (task.outcome().patches, sum(encoded), first_look_of(task)) == (1280, 1280, None)


def test_a_slide_without_an_answer_is_completed_before_one_with(task, model, tmp_path):
    other = task_for(write_plain_slide(tmp_path / "purple.tiff", PURPLE, SIZE), model)
    for each in task, other:
        FirstLookJob(each).run(ignore_progress)
    assert first_look_of(other).answer is None
    assert (
        FirstLookJob(task).rank < job_after_first_look(other).rank < job_after_first_look(task).rank
    )
    write_plain_slide(tmp_path / "pink.tiff", PURPLE, SIZE)
    assert first_look_of(task_for(tmp_path / "pink.tiff", model)) is None


def test_a_slide_that_is_opened_has_its_first_look_on_the_way(task, monkeypatch):
    def stop_at_the_look(step):
        if first_look_of(task):
            raise Stopped

    # Later previews are due by the clock, so the first must do.
    monkeypatch.setattr(provisional_map, "_FIRST_PATCHES", 64)
    with pytest.raises(Stopped):
        AnalyseJob(task).run(stop_at_the_look)
    assert (first_look_of(task).answer, first_look_of(task).patches) == ("Tumour", 50)


@pytest.mark.parametrize(
    ("colour", "size", "status"), [(PINK, (512, 512), "ok"), (GLASS, (1280, 1024), "no_tissue")]
)
def test_a_small_or_empty_slide_is_just_analysed(model, tmp_path, colour, size, status):
    task = task_for(write_plain_slide(tmp_path / "a.tiff", colour, size), model)
    attempt(FirstLookJob(task), ignore_progress)
    assert (task.outcome().status, job_after_first_look(task)) == (status, None)


def test_a_slide_whose_features_are_stored_is_just_analysed(task, model, tmp_path):
    extract(task.record.slide, tmp_path / "features", patch_size=32, input_size=32)
    FirstLookJob(task := task_for(task.record.slide, model)).run(ignore_progress)
    assert (task.outcome().prediction, first_look_of(task)) == ("Tumour", None)


def test_any_result_ends_the_first_look_and_analysing_again_gives_none(task, monkeypatch):
    def has_no_look(step):
        assert first_look_of(task) is None

    FirstLookJob(task).run(ignore_progress)
    with task.open() as slide:
        analyse_slide(task, slide)
    has_no_look(None)
    cache.discard(*cache.files("features"))
    # A preview after every batch, however quick the machine.
    monkeypatch.setattr(provisional_map, "time", SimpleNamespace(monotonic=lambda: math.inf))
    AnalyseJob(task, again=True).run(has_no_look)
