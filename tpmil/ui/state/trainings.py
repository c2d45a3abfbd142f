"""The models that are trained in the app. All that it takes to go on with one is in its folder."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from itertools import count
from pathlib import Path
from threading import Lock

import pandas as pd

from tpmil.annotations.annotation import Annotation, identity_of
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.files import write_json
from tpmil.jobs.queue import JobQueue, JobState
from tpmil.model.run import FINAL_MODEL
from tpmil.pipeline.training.job import TrainJob, failed_slides
from tpmil.pipeline.training.regions import write_regions
from tpmil.pipeline.training.request import (
    REQUEST,
    SavedRequest,
    TrainRequest,
    load_request,
    save_request,
)
from tpmil.store.keys import key_of, until_changed
from tpmil.tables import write_table
from tpmil.ui.state.library import Library, library

NOT_ALLOWED = "This app is shared, and its owner has not allowed visitors to train."

_STATE = REQUEST.with_name("state.json")
_UNFIT_FOR_NAMES = re.compile(r'[\\/:*?"<>|\x00-\x1f]')
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Training:
    """`state` is None once it has finished."""

    saved: SavedRequest
    state: JobState | None

    @property
    def request(self) -> TrainRequest:
        return self.saved.request

    @property
    def name(self) -> str:
        return self.request.out.name

    @property
    def phase(self) -> str:
        return self.state.phase if self.state else "finished"

    @property
    def active(self) -> bool:
        return bool(self.state and self.state.active)


class Trainings:
    """They run one at a time, in a worker of their own, so an opened slide need not wait."""

    def __init__(self, library: Library) -> None:
        self._library, self._lock = library, Lock()
        self.allowed = not library.is_shared or os.environ.get("TPMIL_ALLOW_TRAINING") == "1"
        self.features = library.workspace / "features"
        self._queue: JobQueue[TrainJob] = JobQueue(self._note_endings)
        self._queued: dict[str, TrainJob] = {}
        for training in reversed(self.all()):
            if training.active:
                with suppress(OSError):
                    if self.allowed:
                        self._submit(training.request)
                    else:  # Nobody could cancel it.
                        write_json(asdict(JobState("cancelled")), training.request.out / _STATE)

    def close(self) -> None:
        self._queue.close()

    def all(self) -> list[Training]:
        """The newest first. A folder that is damaged, or from a newer release, is passed over."""
        found = {}
        for path in self._library.runs.glob(f"*/{REQUEST.as_posix()}"):
            with suppress(TPMILError, OSError, ValueError, KeyError, TypeError):
                saved = _saved(path)
                found[path.stat().st_mtime_ns, path] = Training(saved, self._state(saved.request))
        return [found[made] for made in sorted(found, reverse=True)]

    def like(self, request: TrainRequest) -> Training | None:
        """The one that gives the same model, unless it failed or lacks slides that may now work."""
        identity = request.identity()
        for each in self.all():
            is_lacking = each.phase == "finished" and failed_slides(each.request.out)
            if each.saved.identity == identity and each.phase != "failed" and not is_lacking:
                return each
        return None

    def start(self, request: TrainRequest, training_seconds: float | None = None) -> str:
        """Returns its name. A second tab that asks for the same gets the first one's."""
        self._check(request)
        with self._lock:
            if earlier := self.like(request):
                return earlier.name
            if request.out.parent != self._library.runs or request.out.exists():
                raise TPMILError(f"There is already a model called “{request.out.name}”.")
            self._submit(save_request(request, training_seconds).request)
        return request.out.name

    def resume(self, training: Training) -> None:
        self._check(training.request)
        with self._lock:
            self._submit(training.request)

    def cancel(self, training: Training) -> None:
        self._check(training.request)
        self._queue.cancel([TrainJob(training.request).key])

    def folder_for_run(self, name: str) -> Path:
        """One that is not in use, and is called as nearly so as a folder can be."""
        return next(path for path in numbered(self._library.runs, name) if not path.exists())

    def folder_for_features(self, request: TrainRequest, slide_ids: Collection[str]) -> Path:
        """Runs on one folder of slides share it, until it holds a slide that is no longer there.

        Each sample size has its own, since `extract` would add to the files of an earlier run.
        """
        key = key_of(request.folder, request.encoder, request.sample, request.precision)
        folders = numbered(self.features, f"{key[:6]} {request.folder.name}")
        present = set(slide_ids)
        return next(f for f in folders if all(p.stem in present for p in f.glob("[!.]*.h5")))

    def sheet_of(self, labels: pd.DataFrame) -> Path:
        """Labels that are not in a file, as one that never changes."""
        path = self._library.workspace / "labels" / f"reviews-{key_of(labels.to_csv())[:8]}.csv"
        if not path.exists():
            write_table(labels, path)
        return path

    def annotations_of(self, regions: Mapping[SlideRecord, Sequence[Annotation]]) -> Path:
        """Regions from the app, as a folder that never changes."""
        key = key_of(
            sorted((each.slide_id, each.key, identity_of(regions[each])) for each in regions)
        )
        folder = self._library.workspace / "annotations" / f"regions-{key[:8]}"
        with self._lock:
            write_regions(
                regions, folder, sorted({r.name for own in regions.values() for r in own})
            )
        return folder

    def _check(self, request: TrainRequest) -> None:
        if not self.allowed:
            raise TPMILError(NOT_ALLOWED)
        self._library.check_request(request)

    def _submit(self, request: TrainRequest) -> None:
        job = TrainJob(request)
        write_json(asdict(JobState("waiting")), request.out / _STATE)
        try:
            self._library.check_request(request)  # A link may lead elsewhere by the next start.
        except TPMILError as error:
            write_json(asdict(JobState("failed", error.message)), request.out / _STATE)
            return
        self._queue.submit([job])

    def _note_endings(self, jobs: list[TrainJob]) -> None:
        """Closing the queue ends none, so they go on at the next start."""
        before, self._queued = self._queued, {job.key: job for job in jobs}
        for key in before.keys() - self._queued.keys():
            state, path = self._queue.state(key), before[key].request.out / _STATE
            with suppress(OSError):  # On a full disk it is tried again at the next start.
                write_json(asdict(state), path) if state else path.unlink()

    def _state(self, request: TrainRequest) -> JobState | None:
        state = self._queue.state(TrainJob(request).key)
        if state and state.active:
            return state
        with suppress(FileNotFoundError):
            state = state or JobState(**json.loads((request.out / _STATE).read_bytes()))
        if (request.out / FINAL_MODEL).exists():  # A kill may have cost it its report.
            return state if state and state.active else None
        return state or JobState("cancelled")


def numbered(parent: Path, name: str) -> Iterator[Path]:
    name = _UNFIT_FOR_NAMES.sub("-", name)[:_LONGEST_NAME].strip(". ") or "Model"
    return (parent / (f"{name} {number}" if number > 1 else name) for number in count(1))


_saved = until_changed(64)(load_request)


@cache
def trainings() -> Trainings:
    """The running app's own."""
    return Trainings(library())
