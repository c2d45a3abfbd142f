"""A killed app and a full disk."""

import subprocess
import sys
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest

from tests.browsing import wait_until
from tests.drawing import draw, write_slide
from tests.forking import ForkedApp
from tests.store.test_reviews import REVIEW
from tests.tasks import ALL_TISSUE, analysed, task_for
from tests.ui.state.test_queues import LIBRARY
from tpmil.errors import TPMILError
from tpmil.files import demo_model_path
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.provisional_map import provisional_of
from tpmil.slides.slide import Corrections
from tpmil.store import database
from tpmil.store.corrections import save_corrections, saved_corrections
from tpmil.store.reviews import latest_reviews, reviews_of, save_review
from tpmil.ui.state.demo import demo_project
from tpmil.ui.state.history import History
from tpmil.ui.state.project import Project
from tpmil.ui.state.queues import Queues, _to_json

linux = pytest.mark.skipif(sys.platform != "linux", reason="The full disk is a limit of Linux's")


@contextmanager
def full_disk(processes, room):
    """No file that these processes write can grow past `room` bytes."""
    before = psutil.Process().rlimit(psutil.RLIMIT_FSIZE)
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        for process in processes:
            process.rlimit(psutil.RLIMIT_FSIZE, before)


@linux
def test_a_queue_outlasts_a_kill_and_a_full_disk(tmp_path, home, monkeypatch):
    small = task_for(write_slide(tmp_path / "a.tiff", draw((512, 512))))
    large = task_for(write_slide(tmp_path / "b.tiff", draw((2048, 1024), blobs=ALL_TISSUE)))
    History(LIBRARY).remember(Project(tmp_path, demo_model_path()))
    waiting = task_for(tmp_path / "gone.tiff"), small, large
    database.write("INSERT INTO queue VALUES (?, ?)", *((t.key, _to_json(t)) for t in waiting))
    app = ForkedApp(home)
    with app.held_at(12), app:
        wait_until(lambda: small.outcome())
        finished = small.outcome().version
        wait_until(lambda: provisional_of(large))
        app.kill()
    assert large.outcome() is None

    others = set(psutil.Process().children())
    with closing(Queues(LIBRARY)) as queues:
        queue = queues.analyses
        wait_until(lambda: queue._worker)
        with full_disk(set(psutil.Process().children()) - others, 100_000):
            wait_until(lambda: not len(queue))
        assert queue.state(large.key).text.endswith("written: File too large.")
        assert large.outcome() is large.analysis() is None
        queue.submit([AnalyseJob(large)])
        wait_until(lambda: not len(queue))
    assert small.outcome().version == finished
    assert not demo_project().slides.exists()
    scores = large.analysis().scores
    monkeypatch.setenv("TPMIL_HOME", str(tmp_path / "another home"))
    np.testing.assert_allclose(scores, analysed(large.record.slide).scores, atol=0.05)


@linux
def test_on_a_full_disk_the_app_starts_and_says_what_it_cannot_save(
    tmp_path, monkeypatch, idle_workers
):
    (slide := tmp_path / "a.svs").write_bytes(b"one slide")
    monkeypatch.setenv("TPMIL_SLIDES", str(tmp_path))
    with full_disk([psutil.Process()], 0), closing(Queues(LIBRARY)):
        assert History(LIBRARY).default_project.slides == tmp_path
        assert latest_reviews([slide]) == {}
        with pytest.raises(TPMILError, match="cannot be read or saved"):
            save_review(slide, REVIEW)
        assert reviews_of(slide) == []
        with pytest.raises(TPMILError, match="cannot be read or saved"):
            save_corrections(slide, Corrections(0.25))
        assert saved_corrections([slide]) == {}
    save_review(slide, REVIEW)
    with full_disk([psutil.Process()], 0), pytest.raises(TPMILError, match="cannot be read or"):
        save_review(slide, REVIEW)
    assert reviews_of(slide) == [REVIEW]


def test_a_worker_that_reports_no_progress_still_ends_when_its_server_is_killed(tmp_path):
    script = (
        "import pathlib, sys, threading; from tpmil.jobs.queue import JobQueue; "
        "from tests.jobs.fake_jobs import FakeJob; "
        "JobQueue().submit([FakeJob('hang', pathlib.Path(sys.argv[1]))]); threading.Event().wait()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path / "log"], stdout=subprocess.PIPE
    ) as server:
        wait_until((tmp_path / "log").exists)
        server.kill()
        server.communicate(timeout=60)  # The pipe stays open for as long as the worker lives.
