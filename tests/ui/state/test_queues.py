import os
from contextlib import closing
from unittest.mock import Mock

import pytest
import torch

from tests.browsing import wait_until
from tests.drawing import draw, write_slide
from tests.models import write_features, write_model
from tests.pipeline.test_patterns import found_in
from tests.tasks import analysed, task_for
from tpmil.analysis.first_look import FirstLook
from tpmil.cohort.records import make_records
from tpmil.files import demo_model_path
from tpmil.pipeline.slide.analyse import AnalyseJob, FirstLookJob
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.store import database
from tpmil.ui.state.allowlist import PathAllowlist
from tpmil.ui.state.library import Library
from tpmil.ui.state.project import Project
from tpmil.ui.state.queues import Queues

LIBRARY = Library(PathAllowlist())


@pytest.fixture
def start(idle_workers, monkeypatch):
    def start(device="cpu"):
        monkeypatch.setattr("tpmil.ui.state.queues.choose_device", lambda _: torch.device(device))
        return closing(Queues(LIBRARY))

    return start


@pytest.fixture
def slides(tmp_path):
    return [write_slide(tmp_path / f"{n}.tiff", draw((512, 512), seed=n)) for n in range(3)]


def tasks_of(queues, slides):
    return queues.tasks(LIBRARY.run(demo_model_path()), make_records(slides))


def test_fast_is_remembered_and_a_result_at_full_precision_still_counts(start, slides):
    analysed(slides[1])
    with start() as queues:
        assert {task.options.precision for task in tasks_of(queues, slides)} == {"auto"}
        queues.fast = True
    with start() as queues:
        tasks = tasks_of(queues, slides)
    assert {task.options.precision for task in tasks} == {"int8"}
    assert [bool(task.outcome()) for task in tasks] == [False, True, False]
    with start("cuda") as queues:
        assert not queues.fast


def test_the_apps_device_and_precision_reach_its_slides_and_outrank_fast(
    start, slides, tpmil, monkeypatch
):
    with start() as queues:
        queues.fast = True
    monkeypatch.setattr("os.environ", os.environ.copy())
    monkeypatch.setattr("sys.argv", [])
    monkeypatch.setattr("tpmil.cli.app._import_side_by_side", lambda: None)
    monkeypatch.setattr("runpy.run_module", server := Mock())
    assert "no device “cuda:99”" in tpmil("app", "--device", "cuda:99").complaints[0]
    assert not server.called
    assert tpmil("app", "--device", "cpu", "--precision", "fp32").status == 0
    with start() as queues:
        assert {task.options for task in tasks_of(queues, slides)} == {
            EncoderOptions("cpu", "fp32")
        }
        assert not queues.offers_fast


def test_the_queue_follows_the_switch_and_keeps_it_over_a_restart(start, slides):
    def phases(tasks):
        return [(state := queues.analyses.state(task.key)) and state.phase for task in tasks]

    queued = ["running", "waiting", "waiting"]
    with start() as queues:
        slow = tasks_of(queues, slides)
        queues.analyses.submit(map(AnalyseJob, slow))
        wait_until(lambda: phases(slow) == queued)
        queues.fast = True
        fast = tasks_of(queues, slides)
        wait_until(lambda: phases(fast) == queued)
        assert phases(slow) == [None] * 3
    with start() as queues:
        wait_until(lambda: phases(fast) == queued)
        queues.analyses.cancel()
    assert database.query("SELECT * FROM queue") == []


def test_a_restart_goes_on_with_first_looks_then_the_uncertain_and_an_opened_slide_jumps_all(
    start, slides, monkeypatch
):
    def is_running(number):
        wait_until(lambda: queues.analyses.state(tasks[number].key).phase == "running")

    looks = {"0": FirstLook(500, 9000, "Squamous", 1, 0.9), "1": FirstLook(500, 9000, None, 1, 1)}
    monkeypatch.setattr(
        "tpmil.pipeline.slide.analyse.first_look_of", lambda task: looks.get(task.record.slide_id)
    )
    with start() as queues:
        queues.analyses.submit(map(FirstLookJob, tasks := tasks_of(queues, slides)))
    with start() as queues:
        is_running(2)
        assert queues.analyses.keys_of(FirstLookJob) == {tasks[2].key}
        queues.analyses.cancel([tasks[2].key])
        is_running(1)
        queues.analyses.submit([AnalyseJob(tasks[0])], first=True)
        is_running(0)


def test_a_queue_that_cannot_be_saved_goes_on(start, slides, home):
    home.touch()
    with start() as queues:
        queues.analyses.submit(map(AnalyseJob, tasks := tasks_of(queues, slides)))
        wait_until(lambda: queues.analyses.state(tasks[0].key).phase == "running")


def test_jobs_whose_model_is_away_wait_for_a_later_start(start, slides, tmp_path):
    model = write_model(tmp_path / "disk/m.safetensors", 0)
    with start() as queues:
        queues.analyses.submit([AnalyseJob(task_for(slides[0], model))])
    away = model.parent.rename(tmp_path / "away")
    with start() as queues:
        queues.analyses.submit([AnalyseJob(task_for(slides[1]))])
        assert len(queues.analyses) == 1
    away.rename(model.parent)
    with start() as queues:
        assert len(queues.analyses) == 2


def test_a_shared_app_resumes_no_slide_outside_its_folders(start, slides):
    with start() as queues:
        queues.analyses.submit(map(AnalyseJob, tasks := tasks_of(queues, slides)))
    with closing(Queues(Library(PathAllowlist((slides[1], demo_model_path()))))) as queues:
        assert [bool(queues.analyses.state(task.key)) for task in tasks] == [False, True, False]


def test_queued_slides_follow_patterns_that_are_found_again_and_outlast_a_restart(start, tmp_path):
    def tasks(queues):
        records = make_records(sorted(folder.iterdir()))
        return queues.tasks(LIBRARY.patterns(Project(folder)), records)

    folder = write_features(tmp_path / "bare" / "a.pt").parent
    found_in(folder)
    with start() as queues:
        (old,) = tasks(queues)
        queues.analyses.submit([AnalyseJob(old)])
        write_features(folder / "b.pt", seed=1)
        found_in(folder, again=True)
        new, _ = tasks(queues)
        assert queues.analyses.state(new.key).active and not queues.analyses.state(old.key)
    with start() as queues:
        assert queues.analyses.state(new.key).active
