"""Carrying a request out in the background. Run again, it goes on from where it stopped."""

import json
import shutil
from collections import Counter
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from tpmil.analysis.outcome import Outcome
from tpmil.cohort.records import SlideRecord
from tpmil.errors import DeviceError, TPMILError
from tpmil.files import write_json
from tpmil.jobs.overlap import AT_ONCE
from tpmil.jobs.worker import Worker
from tpmil.model.run import SETTINGS
from tpmil.pipeline.extract import extract
from tpmil.pipeline.training.request import TrainRequest
from tpmil.pipeline.training.train import train
from tpmil.progress import Progress, ProgressCallback
from tpmil.slides.finding import slide_id
from tpmil.store.keys import key_of
from tpmil.training.plan import INPUTS, OtherRun

CHECKING, ENCODING = "Checking", "Encoding"

_SLIDES, _DAMAGED = Path(INPUTS, "slides.json"), Path(INPUTS, "damaged.json")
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
        try:
            train(**self.request.train_arguments, progress=report)
        except OtherRun as error:
            raise TPMILError(
                "The slides' features or Ignore regions have changed since this began, so it "
                "cannot go on. Train a new model, for which nothing is encoded again."
            ) from error

    def _encode(self, progress: ProgressCallback) -> None:
        """In a process of its own, so that a slide which crashes its decoder costs only itself.

        On a GPU several slides are under way at once, so after a crash each of those goes alone.
        """
        request, before = self.request, _problems(self.request.out)
        encoded = {name: problem for name, problem in before.items() if not problem}
        write_json(encoded, request.out / _SLIDES)  # Those that failed are tried again.
        suspects, crashes = 0, Counter[int]()
        while due := _due(request, tried := _problems(request.out)):
            job = _EncodeJob(request, due[:1] if suspects else due, len(tried))
            try:
                with closing(Worker()) as worker:
                    outcome = worker.run(job, progress, Event())
            except TPMILError as crash:
                if suspects:
                    # Crashes are in a row if no slide was encoded between them. A slide that
                    # failed before does not count, or three such would stop every try.
                    successes = list(tried.values()).count("")
                    crashes[successes] += not before.get(slide_id(due[0]))
                    if crashes[successes] == _MOST_CRASHES:
                        raise
                    _record(request, due[0], crash.message)
                suspects = 0 if suspects else AT_ONCE
                continue
            if outcome.status != "ok":
                kind = DeviceError if outcome.status == DeviceError.status else TPMILError
                raise kind(outcome.message)
            if not suspects:
                return
            suspects -= 1


def damaged_slides(out: Path) -> dict[str, str]:
    """What was said of each slide that lost some patches, and is learnt from without them."""
    return _problems(out, _DAMAGED)


def failed_slides(out: Path) -> dict[str, str]:
    """Why each of a run's slides that could not be encoded was left out."""
    return {name: problem for name, problem in _problems(out).items() if problem}


def feature_file(request: TrainRequest, slide: Path) -> Path:
    return request.features / f"{slide_id(slide)}.h5"


@dataclass(frozen=True)
class _EncodeJob:
    """Encodes these `slides` of a request, after a number of others have been `tried`."""

    request: TrainRequest
    slides: list[Path]
    tried: int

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
                progress(Progress(stage, self.tried + step.done, total))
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
        if outcome.status == "partial":
            damaged = damaged_slides(request.out) | {record.slide_id: outcome.message}
            write_json(damaged, request.out / _DAMAGED)
        _record(request, record.source, "" if outcome.patches else outcome.message)


def _due(request: TrainRequest, tried: Collection[str]) -> list[Path]:
    """The slides that have not been tried, with those that have a feature file first."""
    due = [slide for slide in request.slides if slide_id(slide) not in tried]
    return sorted(due, key=lambda slide: not feature_file(request, slide).exists())


def _problems(out: Path, name: Path = _SLIDES) -> dict[str, str]:
    """For each slide that has been tried, what went wrong, or ""."""
    with suppress(FileNotFoundError):
        return json.loads((out / name).read_bytes())
    return {}


def _record(request: TrainRequest, slide: Path, problem: str) -> None:
    if problem:  # An earlier run's features may be of what the file held then.
        with suppress(FileNotFoundError):
            feature_file(request, slide).replace(_set_aside(request, slide))
    write_json(_problems(request.out) | {slide_id(slide): problem}, request.out / _SLIDES)


def _set_aside(request: TrainRequest, slide: Path) -> Path:
    """Hidden from `train`, until the slide is tried again."""
    return request.features / f".{slide_id(slide)}.h5"
