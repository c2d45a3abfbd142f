import pytest
import torch

from tpmil.files import demo_model_path
from tpmil.workspace.progress import Stopped
from tpmil.workspace.task import Task


@pytest.fixture
def idle_workers(monkeypatch):
    """Queues whose first job runs until it is stopped, in no process."""

    class Idle:
        alive = True

        def run(self, job, watch, stop):
            stop.wait()
            raise Stopped

        def close(self):
            pass

    monkeypatch.setattr("tpmil.workspace.jobs.Worker", Idle)


@pytest.fixture
def tasks(tmp_path):
    """Three slides that are known by their features, and so take no time to analyse."""
    paths = [tmp_path / f"s{n}.pt" for n in range(3)]
    for n, path in enumerate(paths):
        torch.save(torch.rand(200, 1024, generator=torch.Generator().manual_seed(n)), path)
    return tuple(Task(demo_model_path(), features=path) for path in paths)
