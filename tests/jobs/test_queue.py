import errno
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.browsing import wait_until
from tests.jobs.fake_jobs import FakeJob, Sequel
from tpmil.jobs.queue import IDLE_SECONDS, JobQueue, JobState


@pytest.fixture
def kept():
    return []


@pytest.fixture
def queue(kept):
    queue = JobQueue(kept.append)
    yield queue
    queue.close()


@pytest.fixture
def slow(queue, tmp_path):
    """A job that is running, and will be until its gate is made."""
    job = FakeJob("slow", tmp_path / "log", tmp_path / "gate")
    queue.submit([job])
    wait_until(lambda: queue.state("slow").fraction == 0.25)
    return job


def test_the_open_slide_goes_first_and_the_interrupted_job_goes_on(queue, slow):
    queue.submit([FakeJob("later", slow.log)])
    queue.submit([FakeJob("open", slow.log)], first=True)
    wait_until(lambda: queue.state("open") is None)
    slow.gate.touch()
    wait_until(lambda: not len(queue))
    assert slow.log.read_text().split() == ["slow", "open", "slow", "later"]


def test_sequels_wait_for_their_rank_unless_they_are_asked_for_first(tmp_path):
    def sequel(job):
        return None if isinstance(job, Sequel) else Sequel(job.key, job.log)

    def rank(job):
        return {"a": 3, "b": 1, "c": 2}[job.key] if isinstance(job, Sequel) else 0

    log, gate = tmp_path / "log", tmp_path / "gate"
    with closing(JobQueue(rank=rank, sequel=sequel)) as queue:
        queue.submit(FakeJob(key, log) for key in "abc")
        wait_until(lambda: not len(queue))
        assert "".join(log.read_text().split()) == "abc" + "bca"
        log.unlink()
        queue.submit([FakeJob("a", log, gate), FakeJob("b", log)])
        wait_until(lambda: queue.state("a").fraction)
        assert queue.keys_of(FakeJob) == {"a", "b"}
        queue.submit([FakeJob("a", log)], first=True)
        gate.touch()
        wait_until(lambda: not len(queue))
        assert "".join(log.read_text().split()) == "aab" + "ba"


def test_a_job_asked_for_again_runs_once(queue, slow):
    queue.submit([slow], first=True)
    queue.submit([slow])
    slow.gate.touch()
    wait_until(lambda: not len(queue))
    assert slow.log.read_text().split() == ["slow"]


def test_a_cancelled_job_stops_and_the_next_runs(queue, slow):
    queue.submit([FakeJob("next", slow.log)])
    queue.cancel(["slow"])
    wait_until(lambda: not len(queue))
    assert queue.state("slow").phase == "cancelled"
    assert slow.log.read_text().split() == ["slow", "next"]


def test_a_crash_or_an_error_costs_one_job(queue, tmp_path):
    queue.submit([FakeJob(key, tmp_path / "log") for key in ("crash", "fail", "fine")])
    wait_until(lambda: not len(queue))
    assert "stopped unexpectedly" in queue.state("crash").text
    assert queue.state("fail").text == "It cannot be done."
    assert queue.state("fine") is None


def test_a_device_error_replaces_the_worker_and_costs_a_job_only_if_it_recurs(queue, tmp_path):
    queue.submit([FakeJob(key, tmp_path / "log") for key in ("spoil", "fine", "no gpu")])
    wait_until(lambda: not len(queue))
    assert (tmp_path / "log").read_text() == "spoil spoil fine no gpu no gpu "
    assert queue.state("spoil") is queue.state("fine") is None
    assert queue.state("no gpu") == JobState("failed", "The GPU failed.")


def test_a_worker_starts_with_its_first_job_ends_when_idle_and_is_replaced(
    queue, tmp_path, monkeypatch
):
    monkeypatch.setattr("tpmil.jobs.queue.IDLE_SECONDS", 0)
    assert queue._worker is None
    slow = FakeJob("slow", tmp_path / "log", tmp_path / "gate")
    queue.submit([slow, FakeJob("next", slow.log)])
    wait_until(lambda: queue.state("slow").fraction)
    worker = psutil.Process(queue._worker._process.pid)
    assert worker.nice() == psutil.Process().nice()
    slow.gate.touch()
    wait_until(lambda: not worker.is_running())
    assert slow.log.read_text().split() == ["slow", "next"]
    queue.submit([FakeJob("later", slow.log)])
    wait_until(lambda: not len(queue))
    assert slow.log.read_text().split() == ["slow", "next", "later"]


def test_a_warm_up_is_unseen_runs_once_for_each_worker_and_gives_way(queue, tmp_path):
    log = tmp_path / "log"
    queue.warm_up(FakeJob("warm", log, tmp_path / "never"))
    wait_until(log.exists)
    worker = queue._worker
    assert (len(queue), queue.state("warm")) == (0, None)
    queue.warm_up(FakeJob("again", log))
    queue.submit([FakeJob("real", log)], first=True)
    wait_until(lambda: not len(queue))
    assert (log.read_text().split(), queue._worker) == (["warm", "real"], worker)


def test_a_worker_is_idle_only_from_when_it_was_last_kept(queue, tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    now = 0
    monkeypatch.setattr("tpmil.jobs.queue.time", clock)
    queue.submit([FakeJob("one", tmp_path / "log")])
    wait_until(lambda: not len(queue))
    now = IDLE_SECONDS - 1
    queue.keep_worker()
    now = IDLE_SECONDS + 1
    assert queue._idle_seconds_left() == IDLE_SECONDS - 2
    now = 2 * IDLE_SECONDS
    queue.cancel()  # Anything that wakes the queue, in place of the time that has not passed.
    wait_until(lambda: queue._worker is None)


def test_a_job_may_remember_things_while_it_is_sent_and_one_that_cannot_be_sent_fails(
    queue, tmp_path
):
    class Log:
        def __reduce__(self):
            vars(job)["remembered"] = 1  # As a page does, when it asks for a cached property.
            return Path, (tmp_path / "log",)

    job = FakeJob("fine", Log())
    queue.submit([FakeJob("unsendable", lambda: None), job])
    wait_until(lambda: not len(queue))
    assert (queue.state("unsendable").phase, queue.state("fine")) == ("failed", None)


def test_a_worker_that_cannot_start_costs_one_job(queue, tmp_path, monkeypatch):
    def refuse():
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    with monkeypatch.context() as patch:
        patch.setattr("tpmil.jobs.queue.Worker", refuse)
        queue.submit([FakeJob(key, tmp_path / "log") for key in ("crash", "next")])
        wait_until(lambda: not len(queue))
    assert "Cannot allocate memory" in queue.state("next").text
    queue.submit([FakeJob("next", tmp_path / "log")])
    wait_until(lambda: queue.state("next") is None)


def test_closing_keeps_the_unfinished_jobs_for_the_next_start(queue, slow, kept):
    queue.submit([FakeJob("later", slow.log)])
    queue.close()
    assert [job.key for job in kept[-1]] == ["slow", "later"]
