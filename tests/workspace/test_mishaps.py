"""A killed app and a full disk."""

import sys
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest

from tests.browsing import App, wait_until
from tests.drawing import draw, write_slide
from tests.workspace.test_results import ALL_TISSUE, analysed
from tests.workspace.test_reviews import REVIEW
from tpmil.errors import TPMILError
from tpmil.files import demo_model_path
from tpmil.workspace import cache
from tpmil.workspace.chores import demo_choice
from tpmil.workspace.library import Choice
from tpmil.workspace.results import AnalyseJob, analysis_of, provisional_of, summary_of
from tpmil.workspace.reviews import latest_reviews, reviews_of, save_review
from tpmil.workspace.settings import Settings, keep_queue
from tpmil.workspace.task import Task
from tpmil.workspace.workspace import Workspace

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
    small = Task(demo_model_path(), write_slide(tmp_path / "a.tiff", draw((512, 512))))
    pixels = draw((2560, 2048), blobs=ALL_TISSUE)
    large = Task(small.model, write_slide(tmp_path / "b.tiff", pixels))
    Settings().remember(Choice(tmp_path, small.model))
    keep_queue([Task(small.model, tmp_path / "gone.tiff"), small, large])
    with App(home) as app:
        wait_until(lambda: summary_of(small))
        finished = cache.result_path(small.key, "npz").read_bytes()
        wait_until(lambda: provisional_of(large))
        app.kill()
    assert summary_of(large) is None

    others = set(psutil.Process().children())
    with closing(Workspace()) as workspace:
        queue = workspace.analyses
        with full_disk(set(psutil.Process().children()) - others, 100_000):
            wait_until(lambda: not len(queue))
        assert queue.state(large.key).text.endswith("written: File too large.")
        assert summary_of(large) is analysis_of(large) is None
        queue.submit([AnalyseJob(large)])
        wait_until(lambda: not len(queue))
    assert cache.result_path(small.key, "npz").read_bytes() == finished
    assert not demo_choice().slides.exists()
    scores = analysis_of(large).scores
    monkeypatch.setenv("TPMIL_HOME", str(tmp_path / "another home"))
    np.testing.assert_allclose(scores, analysed(large.slide).scores, atol=0.05)


@linux
def test_on_a_full_disk_the_app_starts_and_says_what_it_cannot_save(
    tmp_path, monkeypatch, idle_workers
):
    (slide := tmp_path / "a.svs").write_bytes(b"one slide")
    monkeypatch.setenv("TPMIL_SLIDES", str(tmp_path))
    with full_disk([psutil.Process()], 0), closing(Workspace()) as workspace:
        assert workspace.last_choice().slides == tmp_path
        assert latest_reviews([slide]) == {}
        with pytest.raises(TPMILError, match="cannot be read or saved"):
            save_review(slide, REVIEW)
        assert reviews_of(slide) == []
        with pytest.raises(OSError, match="File too large"):
            workspace.settings.set_scale(slide, 0.25)
        assert workspace.settings.scale_of(slide) is None
    save_review(slide, REVIEW)
    with full_disk([psutil.Process()], 0), pytest.raises(TPMILError, match="cannot be read or"):
        save_review(slide, REVIEW)
    assert reviews_of(slide) == [REVIEW]
