"""Carrying a request out in the background. Run again, it goes on from where it stopped."""

import json
import shutil
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from tpmil.analysis.outcome import Outcome
from tpmil.cohort.records import SlideRecord
from tpmil.errors import DeviceError, TPMILError
from tpmil.files import write_json
from tpmil.jobs.worker import Worker
from tpmil.model.run import SETTINGS
from tpmil.pipeline.extract import extract
from tpmil.pipeline.train import train
from tpmil.pipeline.train_request import TrainRequest
from tpmil.progress import Progress, ProgressCallback
from tpmil.slides.finding import slide_id
from tpmil.store.keys import key_of
from tpmil.training.plan import INPUTS

CHECKING, ENCODING = "Checking", "Encoding"

_SLIDES = Path(INPUTS, "slides.json")
_MOST_CRASHES = 3  # In a row. After that the fault is not the slides'.
_LEAST_FREE_BYTES = 10**9  # More than the features of any slide.


@dataclass(frozen=True)
class TrainJob:
    request: TrainRequest

    @property
    def key(self) -> str:
        return key_of(self.request.out)

    def run(self, progress: ProgressCallback) -> None:
        def report(step: Progress) -> None:
            if not step.message:
                progress(step)

        # Once training has begun, its cohort is settled.
        if not (self.request.out / SETTINGS).exists():
            self._encode(report)
        train(**self.request.train_arguments, progress=report)

    def _encode(self, progress: ProgressCallback) -> None:
        """In a process of its own, so that a slide which crashes its decoder costs only itself."""
        request, crashes, left = self.request, 0, 0
        done = {name: "" for name, problem in _problems(request.out).items() if not problem}
        write_json(done, request.out / _SLIDES)  # Those that failed are tried again.
        while due := _due(request):
            with closing(Worker(niceness=0)) as worker:  # It inherits this one's.
                try:
                    outcome = worker.run(_EncodeJob(request, due), progress, Event())
                except TPMILError as crash:
                    tried = _problems(request.out)
                    due = [slide for slide in due if slide_id(slide) not in tried]
                    crashes, left = crashes + 1 if len(due) == left else 1, len(due) - 1
                    if crashes == _MOST_CRASHES:
                        raise
                    for slide in due[:1]:
                        _record(request, slide, crash.message)
                    continue
            if outcome.status == "ok":
                return
            kind = DeviceError if outcome.status == DeviceError.status else TPMILError
            raise kind(outcome.message)


def failed_slides(out: Path) -> dict[str, str]:
    """Why each of a run's slides that could not be encoded was left out."""
    return {name: problem for name, problem in _problems(out).items() if problem}


def feature_file(request: TrainRequest, slide: Path) -> Path:
    return request.features / f"{slide_id(slide)}.h5"


@dataclass(frozen=True)
class _EncodeJob:
    request: TrainRequest
    slides: list[Path]

    def run(self, progress: ProgressCallback) -> None:
        request, total = self.request, len(self.request.slides)
        for slide in self.slides:
            with suppress(FileNotFoundError):
                _set_aside(request, slide).rename(feature_file(request, slide))
        stored = sum(feature_file(request, slide).exists() for slide in self.slides)

        def report(step: Progress) -> None:
            # The time left is judged within a stage, so what goes at another pace has its own.
            if step.done:
                stage = CHECKING if step.done < stored else ENCODING
                progress(Progress(stage, total - len(self.slides) + step.done, total))
            elif not step.message:
                progress(Progress("Starting"))

        extract(self.slides, **request.extract_arguments, progress=report, on_slide=self._ended)

    def _ended(self, record: SlideRecord, outcome: Outcome) -> None:
        """A fault that is not the slide's own stops the work, or the model would lack the rest."""
        request = self.request
        if outcome.status == DeviceError.status:
            raise DeviceError(outcome.message)
        if not outcome.patches and not (request.folder.is_dir() and any(request.folder.iterdir())):
            raise TPMILError(f"The slides in {request.folder} have gone. Bring their disk back.")
        if not outcome.patches and shutil.disk_usage(request.features).free < _LEAST_FREE_BYTES:
            raise TPMILError(f"The disk of {request.features} is full. Free some space.")
        _record(request, record.source, "" if outcome.patches else outcome.message)


def _due(request: TrainRequest) -> list[Path]:
    """The slides that have not been tried, with those that have a feature file first."""
    tried = _problems(request.out)
    due = [slide for slide in request.slides if slide_id(slide) not in tried]
    return sorted(due, key=lambda slide: not feature_file(request, slide).exists())


def _problems(out: Path) -> dict[str, str]:
    """For each slide that has been tried, what went wrong, or ""."""
    with suppress(FileNotFoundError):
        return json.loads((out / _SLIDES).read_bytes())
    return {}


def _record(request: TrainRequest, slide: Path, problem: str) -> None:
    if problem:  # An earlier run's features may be of what the file held then.
        with suppress(FileNotFoundError):
            feature_file(request, slide).replace(_set_aside(request, slide))
    write_json(_problems(request.out) | {slide_id(slide): problem}, request.out / _SLIDES)


def _set_aside(request: TrainRequest, slide: Path) -> Path:
    """Hidden from `train`, until the slide is tried again."""
    return request.features / f".{slide_id(slide)}.h5"
