"""A folder's rows, kept in memory so that a click reads only the slides that it shows.

A row is read again when it is on screen, when its job has had a turn, and when its slide has been
open in the Viewer. What other programs change is found in the background.
"""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.jobs.job import QueuedJob
from tpmil.jobs.queue import JobQueue, JobState
from tpmil.model.run import Run
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.pipeline.slide.task import SlideTask, plan_tasks
from tpmil.ui.slides.rows import Row, stored_rows, with_state
from tpmil.ui.state.history import history
from tpmil.ui.state.project import Project
from tpmil.ui.state.queues import queues

PAGE = 100
"""How many rows are on screen at once."""
_TRUSTED_SECONDS = 300


@dataclass(frozen=True)
class View:
    """Of all `rows`, those that are `chosen`, and of these the ones `on_screen`, on this `page`.

    While some are `unread`, they are missing from the others or may be out of date.
    """

    rows: list[Row]
    chosen: list[Row]
    page: int
    unread: int

    @property
    def pages(self) -> int:
        return max(1, math.ceil(len(self.chosen) / PAGE))

    @property
    def on_screen(self) -> list[Row]:
        first = PAGE * (min(self.page, self.pages) - 1)
        return self.chosen[first : first + PAGE]


@dataclass(slots=True)
class _Entry:
    """What was `stored` of a record at a `time`, after so many `turns` of its job."""

    record: SlideRecord
    stored: Row
    key: str
    time: float
    turns: int
    shown: tuple[JobState | None, Row]

    def row(self, state: JobState | None) -> Row:
        if state is not self.shown[0]:
            self.shown = state, with_state(self.stored, state)
        return self.shown[1]


class RowCache:
    """`visits` says when each slide was last open, by its key."""

    def __init__(
        self,
        plan: Callable[[Sequence[SlideRecord]], list[SlideTask]],
        queue: JobQueue[QueuedJob],
        visits: Mapping[str, float],
    ) -> None:
        self._plan, self._queue, self._visits = plan, queue, visits
        self._entries: dict[str, _Entry] = {}
        self._doubted = -math.inf  # No row that was read before this time is trusted.
        self._backlog: list[SlideRecord] = []
        self._lock, self._is_reading = threading.Lock(), False

    def view(
        self, records: list[SlideRecord], choose: Callable[[list[Row]], list[Row]], page: int = 1
    ) -> View:
        # The states first: a job that finishes in between would otherwise show as never started.
        start, (states, turns) = time.monotonic(), self._queue.snapshot()
        due, aged = self._due(records, turns)
        self._read(records if len(records) <= PAGE else due[:PAGE])

        def look(unread: int) -> View:
            entries = filter(None, (self._entries.get(record.key) for record in records))
            rows = [entry.row(states.get(entry.key)) for entry in entries]
            return View(rows, choose(rows), page, unread)

        view, due = look(len(due[PAGE:])), due[PAGE:]
        older = [self._entries[row.record.key] for row in view.on_screen]
        older = [entry for entry in older if entry.time < start]
        new = self._read([entry.record for entry in older])
        if changed := [a for a, b in zip(older, new, strict=True) if _differ(a.stored, b.stored)]:
            expected = {record.key for record in due}
            if any(each.key not in states and each.record.key not in expected for each in changed):
                # Another program has been at work, or the cache was cleared: others may differ too.
                self._doubted = start
                due, aged = self._due(records, turns)
            view = look(len(due))
        self._read_later([*due, *aged])
        return view

    def all_afresh(self, records: list[SlideRecord]) -> list[Row]:
        """For a download, in which nothing may be out of date."""
        states, _ = self._queue.snapshot()
        return [entry.row(states.get(entry.key)) for entry in self._read(records)]

    def _due(
        self, records: list[SlideRecord], turns: dict[str, int]
    ) -> tuple[list[SlideRecord], list[SlideRecord]]:
        """Those that are unread or likely to have changed, and those that were read long ago."""
        due, aged, long_ago = [], [], time.monotonic() - _TRUSTED_SECONDS
        for record in records:
            entry = self._entries.get(record.key)
            if (
                entry is None
                or entry.time < self._visits.get(record.key, -math.inf)
                or entry.time < self._doubted
                or entry.turns < turns.get(entry.key, 0)
                or (entry.record is not record and entry.record != record)
            ):
                due.append(record)
            elif entry.time < long_ago:
                aged.append(record)
        return due, aged

    def _read(self, records: Sequence[SlideRecord]) -> list[_Entry]:
        if not records:
            return []
        # Noted first, so that what happens during the reading makes these rows due again.
        now, (_, turns) = time.monotonic(), self._queue.snapshot()
        entries = [
            _Entry(record, row, row.task.key, now, turns.get(row.task.key, 0), (None, row))
            for record, row in zip(records, stored_rows(self._plan(records)), strict=True)
        ]
        self._entries.update({entry.record.key: entry for entry in entries})
        return entries

    def _read_later(self, records: list[SlideRecord]) -> None:
        with self._lock:
            self._backlog = records
            if records and not self._is_reading:
                self._is_reading = True
                threading.Thread(target=self._read_backlog, daemon=True).start()

    def _read_backlog(self) -> None:
        some: list[SlideRecord] = []
        while True:
            with self._lock:  # A page may have left a new backlog, with the last ones still in it.
                done = {record.key for record in some}
                self._backlog = [record for record in self._backlog if record.key not in done]
                if not (some := self._backlog[: 5 * PAGE]):
                    self._is_reading = False
                    return
            # They stay due, so a page will read them itself and show the error.
            with suppress(TPMILError, OSError):
                self._read(some)


def row_cache(project: Project, run: Run) -> RowCache:
    """All tabs that show this folder under this model share it."""
    queues().follow_patterns(run)
    return _row_cache(project, run, queues().options)


@lru_cache(4)
def _row_cache(project: Project, run: Run, options: EncoderOptions) -> RowCache:
    return RowCache(partial(plan_tasks, run, options=options), queues().analyses, history().visits)


def _differ(old: Row, new: Row) -> bool:
    return old.task.key != new.task.key or replace(old, task=new.task) != new
