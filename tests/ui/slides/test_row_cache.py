"""A click reads what is on screen, and what is on screen or downloaded is never out of date."""

from collections import Counter
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

from tests.browsing import wait_until
from tests.file_calls import file_calls
from tests.models import write_features
from tests.tasks import analysed
from tpmil.files import demo_model_path
from tpmil.jobs.queue import JobQueue
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.task import plan_tasks
from tpmil.progress import ignore_progress
from tpmil.store import cache
from tpmil.ui.slides.row_cache import RowCache
from tpmil.ui.slides.rows import select
from tpmil.ui.state.allowlist import PathAllowlist
from tpmil.ui.state.library import Library
from tpmil.ui.state.project import Project

LIBRARY = Library(PathAllowlist())
PAGE, SLIDES = 4, 30
DONE = ["ok", "unfamiliar"]


class Worklist:
    def __init__(self, folder, queue):
        self.folder, self.queue, self.visits = folder, queue, {}
        self.rows = RowCache(
            partial(plan_tasks, LIBRARY.run(demo_model_path())), queue, self.visits
        )

    @property
    def records(self):
        return LIBRARY.listing(Project(self.folder)).records

    def view(self, page=1, **wanted):
        return self.rows.view(self.records, partial(select, **wanted), page)

    def names(self, **wanted):
        wait_until(lambda: not self.view(**wanted).unread)
        return [row.record.name for row in self.view(**wanted).chosen]


@pytest.fixture
def worklist(tmp_path, monkeypatch):
    """Its queue's jobs run in this process. Every slide has been read once."""

    class Here:
        alive = True

        def __init__(self, *_):
            pass

        def run(self, job, progress, stop):
            job.run(ignore_progress)
            return job.task.outcome()

        def close(self):
            pass

    monkeypatch.setattr("tpmil.jobs.queue.Worker", Here)
    monkeypatch.setattr("tpmil.ui.slides.row_cache.PAGE", PAGE)
    monkeypatch.setattr("tpmil.ui.state.library._FEW_SLIDES", PAGE)
    monkeypatch.setattr("tpmil.store.renewed._REST", 10**9)
    for number in range(SLIDES):
        write_features(tmp_path / "bare" / f"s{number}.pt", 3, number)
    with closing(JobQueue()) as queue:
        worklist = Worklist(tmp_path / "bare", queue)
        assert len(worklist.names()) == SLIDES
        wait_until(lambda: not worklist.rows._is_reading)
        yield worklist


@contextmanager
def slides_touched(folder):
    calls = Counter()
    with file_calls(folder, lambda path: calls.update([Path(str(path)).stem])):
        yield calls
    del calls[folder.name]


def test_a_click_touches_only_the_slides_on_screen(worklist):
    with slides_touched(worklist.folder) as calls:
        view = worklist.view(page=2, text="s1", order="Status")
    assert (view.pages, len(view.chosen), view.unread) == (3, 11, 0)
    assert (
        calls.keys() == {row.record.name for row in view.on_screen} == {"s13", "s14", "s15", "s16"}
    )
    assert [row.record.name for row in worklist.view(page=99).on_screen] == ["s28", "s29"]


def test_a_row_off_screen_follows_its_job_and_a_visit_without_a_search_of_the_rest(worklist):
    worklist.queue.submit([AnalyseJob(worklist.view().rows[20].task)])
    wait_until(lambda: not len(worklist.queue))
    analysed(worklist.folder / "s25.pt")
    worklist.visits[worklist.records[25].key] = float("inf")
    with slides_touched(worklist.folder) as calls:
        view = worklist.view(statuses=DONE)
    assert calls.keys() == {row.record.name for row in view.chosen} == {"s20", "s25"}


def test_a_slide_that_is_overwritten_loses_its_result_on_screen_and_in_a_download(worklist):
    worklist.queue.submit(AnalyseJob(worklist.view().rows[n].task) for n in (0, 20))
    wait_until(lambda: not len(worklist.queue))
    assert worklist.names(statuses=DONE) == ["s0", "s20"]
    write_features(worklist.folder / "s20.pt", 3, seed=99)
    everything = worklist.rows.all_afresh(worklist.records)
    assert [row.record.name for row in select(everything, statuses=DONE)] == ["s0"]
    write_features(worklist.folder / "s0.pt", 3, seed=98)
    assert worklist.view().on_screen[0].outcome.status == "new"


def test_a_surprise_on_screen_has_every_row_read_again(worklist):
    for name in "s0", "s20":
        analysed(worklist.folder / f"{name}.pt")
    assert worklist.view().unread
    assert worklist.names(statuses=DONE) == ["s0", "s20"]
    cache.clear()
    assert worklist.view().on_screen[0].outcome.status == "new"
    assert len(worklist.names(statuses=["new"])) == SLIDES


def test_another_programs_work_off_screen_is_found_in_time(worklist, monkeypatch):
    analysed(worklist.folder / "s20.pt")
    assert worklist.names(statuses=DONE) == []
    monkeypatch.setattr("tpmil.ui.slides.row_cache._TRUSTED_SECONDS", 0)
    wait_until(lambda: worklist.names(statuses=DONE) == ["s20"])


def test_the_folder_is_listed_again_at_once_and_its_subfolders_in_time(worklist, monkeypatch):
    write_features(worklist.folder / "more" / "t1.pt", 3)
    (worklist.folder / "s0.pt").unlink()
    assert worklist.names()[:: SLIDES - 1] == ["s1", "t1"]
    write_features(worklist.folder / "more" / "t2.pt", 3)
    assert worklist.names()[-1] == "t1"
    monkeypatch.setattr("tpmil.store.renewed._REST", 0)
    monkeypatch.setattr("tpmil.store.renewed._FRESH_SECONDS", 0)
    wait_until(lambda: worklist.names()[-1] == "t2")


def test_the_folder_dialog_makes_no_call_for_each_file(worklist):
    with slides_touched(worklist.folder) as calls:
        assert LIBRARY.count_files(worklist.folder) == (0, SLIDES)
        assert LIBRARY.children(worklist.folder, ()) == []
    assert not calls
