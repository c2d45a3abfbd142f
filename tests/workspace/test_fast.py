from contextlib import closing

import pytest
import torch

from tests.browsing import wait_until
from tpmil.files import demo_model_path, write_json
from tpmil.workspace import cache
from tpmil.workspace.library import Choice, Entry, entries_of
from tpmil.workspace.results import AnalyseJob
from tpmil.workspace.settings import Settings
from tpmil.workspace.workspace import Workspace


@pytest.fixture
def choice(tmp_path, idle_workers, monkeypatch):
    monkeypatch.setattr("tpmil.workspace.workspace.choose_device", lambda: torch.device("cpu"))
    for name in "abc":
        (tmp_path / f"{name}.svs").touch()
    Settings().remember(choice := Choice(tmp_path, demo_model_path()))
    return choice


def tasks_of(workspace, choice):
    return [workspace.task(choice, entry) for entry in entries_of(choice)]


def precisions(tasks):
    return [task.hardware.precision for task in tasks]


def test_fast_is_for_slides_without_a_full_result_and_is_remembered(choice):
    with closing(Workspace()) as workspace:
        before = tasks_of(workspace, choice)
        write_json({"status": "ok"}, cache.result_path(before[1].key, "json"))
        workspace.set_fast(True)
    assert precisions(before) == ["auto"] * 3
    with closing(Workspace()) as workspace:
        assert precisions(tasks_of(workspace, choice)) == ["int8", "auto", "int8"]


def test_the_queue_follows_the_switch_and_keeps_it_over_a_restart(choice):
    def phases(tasks):
        return [(state := workspace.analyses.state(task.key)) and state.phase for task in tasks]

    queued = ["running", "waiting", "waiting"]
    with closing(Workspace()) as workspace:
        slow = tasks_of(workspace, choice)
        workspace.analyses.submit(map(AnalyseJob, slow))
        wait_until(lambda: phases(slow) == queued)
        workspace.set_fast(True)
        fast = tasks_of(workspace, choice)
        wait_until(lambda: phases(fast) == queued)
        assert phases(slow) == [None] * 3
    with closing(Workspace()) as workspace:
        wait_until(lambda: phases(fast) == queued)


def test_fast_does_not_apply_to_given_features_or_on_a_gpu(choice, tasks, monkeypatch):
    slide = entries_of(choice)[0]
    given = Entry("a", slide.slide, tasks[0].features)
    with closing(Workspace()) as workspace:
        workspace.set_fast(True)
        assert workspace.can_be_fast(choice, [given, slide])
        assert not workspace.can_be_fast(choice, [given])
        assert precisions([workspace.task(choice, given)]) == ["auto"]
    monkeypatch.setattr("tpmil.workspace.workspace.choose_device", lambda: torch.device("cuda"))
    with closing(Workspace()) as workspace:
        assert not workspace.can_be_fast(choice, [slide])
        assert precisions([workspace.task(choice, slide)]) == ["auto"]
