"""The app's background work. It belongs to the server, so it outlives reloads and restarts."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import compress, groupby
from pathlib import Path

from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.features.devices import choose_device
from tpmil.features.recipe import Recipe
from tpmil.files import at_once
from tpmil.jobs.job import QueuedJob
from tpmil.jobs.queue import JobQueue, JobState
from tpmil.jobs.worker import started_early
from tpmil.model.run import Run, Scorer
from tpmil.pipeline.slide.analyse import (
    AnalyseJob,
    FirstLookJob,
    job_after_first_look,
    worklist_job,
)
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.pipeline.slide.task import SlideTask, plan_tasks
from tpmil.pipeline.slide.warm_up import WarmUpJob
from tpmil.store import database
from tpmil.store.settings import Settings
from tpmil.ui.state.demo import DrawDemoJob, demo_project
from tpmil.ui.state.library import Library, library
from tpmil.ui.state.project import Project


class Queues:
    """`analyses` holds the encoder. `layouts` makes UMAPs, the first of which takes a minute to
    compile. `demo` draws slides. `views` does the rest, and waits for none of them.
    """

    def __init__(self, library: Library) -> None:
        self._given = EncoderOptions(
            os.environ.get("TPMIL_DEVICE") or "auto", os.environ.get("TPMIL_PRECISION") or "auto"
        )
        self.device = choose_device(self._given.device)
        # int8 speeds up only a CPU, and a precision that was asked for is not overruled.
        self.offers_fast = self.device.type == "cpu" and self._given.precision == "auto"
        self._settings, early = Settings(), started_early.pop() if started_early else None
        self.analyses: JobQueue[QueuedJob] = JobQueue(self._save_queue, _rank, _sequel, early)
        self.views: JobQueue[QueuedJob] = JobQueue()
        self.layouts: JobQueue[QueuedJob] = JobQueue()
        self.demo: JobQueue[QueuedJob] = JobQueue()
        self._all = self.analyses, self.views, self.layouts, self.demo
        self._saved: set[str] = set()
        self._patterns: dict[Path, str] = {}
        self._resume(library)

    def close(self) -> None:
        at_once(JobQueue.close, self._all)  # Each may wait some seconds for its job.

    def tasks(self, run: Run, records: Sequence[SlideRecord]) -> list[SlideTask]:
        self.follow_patterns(run)
        return plan_tasks(run, records, self.options)

    def follow_patterns(self, run: Run) -> None:
        """Slides that were queued before the patterns were found again are to get the new ones."""
        if not run.model.is_patterns or run.model.is_pending:
            return
        if self._patterns.setdefault(run.path, run.key) == run.key:
            return
        self._patterns[run.path] = run.key
        self.analyses.exchange(
            lambda job: (
                replace(job, task=replace(job.task, scorer=Scorer(run.model)))
                if isinstance(job, AnalyseJob) and job.task.model_path == run.path
                else job
            )
        )

    @property
    def fast(self) -> bool:
        return self.offers_fast and self._settings.get("fast", False)

    @fast.setter
    def fast(self, on: bool) -> None:
        """The slides in the queue change too: they are what the user is waiting for."""
        self._settings.set("fast", on)
        options = self.options
        self.analyses.exchange(
            lambda job: (
                replace(job, task=replace(job.task, options=options))
                if isinstance(job, AnalyseJob)
                else job
            )
        )

    def state(self, key: str) -> JobState | None:
        return next(filter(None, (queue.state(key) for queue in self._all)), None)

    def warm_up(self, recipe: Recipe | None) -> None:
        """A slide may be opened next. Without a `recipe`, it will need no encoder."""
        self.analyses.warm_up(WarmUpJob(recipe, self.options))

    def prepare_demo(self, project: Project, job: DrawDemoJob) -> bool:
        """Start drawing these demo slides if they are chosen and missing, and say if they are."""
        due = project.slides == demo_project().slides and not all(map(Path.exists, job.paths))
        if due:
            project.slides.mkdir(parents=True, exist_ok=True)
            if not self.demo.state(job.key):
                self.demo.submit([job])
        return due

    @property
    def options(self) -> EncoderOptions:
        return replace(self._given, precision="int8") if self.fast else self._given

    def _save_queue(self, jobs: list[QueuedJob]) -> None:
        tasks = {job.key: job.task for job in jobs if isinstance(job, AnalyseJob)}
        added = [(key, _to_json(task)) for key, task in tasks.items() if key not in self._saved]
        with suppress(TPMILError):  # On a full disk the jobs fail and say so. The queue must live.
            if added:
                database.write("REPLACE INTO queue VALUES (?, ?)", *added)
            if ended := self._saved - tasks.keys():
                database.write("DELETE FROM queue WHERE key = ?", *zip(ended))
            self._saved = set(tasks)

    def _resume(self, library: Library) -> None:
        """A row that cannot be resumed stays stored: its disk may be back at the next start."""
        stored = database.query("SELECT * FROM queue ORDER BY rowid")
        rows, tasks = [(row["key"], *_from_json(row["task"])) for row in stored], []
        for model, group in groupby(rows, lambda row: row[1]):
            with suppress(TPMILError, OSError):
                queued = {key: record for key, _, record in group}
                there = dict(compress(queued.items(), at_once(library.has_record, queued.values())))
                tasks += self.tasks(library.queued_run(model), list(there.values()))
                self._saved |= there.keys()
        self.analyses.submit(at_once(worklist_job, tasks))


@cache
def queues() -> Queues:
    """The running app's own."""
    return Queues(library())


def _rank(job: QueuedJob) -> float:
    return job.rank if isinstance(job, AnalyseJob) else 0


def _sequel(job: QueuedJob) -> QueuedJob | None:
    return job_after_first_look(job.task) if isinstance(job, FirstLookJob) else None


def _to_json(task: SlideTask) -> str:
    record = task.record
    return json.dumps(
        [task.model_path, record.slide, record.features, record.case_id], default=os.fspath
    )


def _from_json(text: str) -> tuple[Path, SlideRecord]:
    model, *files, case_id = json.loads(text)
    slide, features = (Path(file) if file else None for file in files)
    return Path(model), SlideRecord(slide, features, "", case_id)
