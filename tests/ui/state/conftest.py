import pytest

from tpmil.progress import Stopped


@pytest.fixture
def idle_workers(monkeypatch):
    """Queues whose first job runs until it is stopped, in no process."""

    class Idle:
        alive = True

        def run(self, job, progress, stop):
            stop.wait()
            raise Stopped

        def close(self):
            pass

    monkeypatch.setattr("tpmil.jobs.queue.Worker", Idle)
