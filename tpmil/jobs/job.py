"""A piece of work that can be sent to another process, and the one place where it may fail."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tpmil.analysis.outcome import Outcome
from tpmil.progress import ProgressCallback

if TYPE_CHECKING:  # A worker starts without torch.
    from tpmil.cohort.records import SlideRecord


class Job(Protocol):
    def run(self, progress: ProgressCallback) -> Outcome | None: ...


class QueuedJob(Job, Protocol):
    @property
    def key(self) -> str:
        """Jobs with one key are one job, however many tabs ask for it."""


class BatchJob(Job, Protocol):
    """What a command does to one slide. Its paths are absolute, for the sake of other machines."""

    @property
    def record(self) -> "SlideRecord": ...

    @property
    def needs(self) -> list[Path | None]:
        """The files that it reads."""

    def prepare(self, progress: ProgressCallback) -> str:
        """Get this process ready and say how it will work, or raise if no slide could succeed."""


def attempt(job: Job, progress: ProgressCallback) -> Outcome:
    """Whatever goes wrong, even a lack of memory, is this job's outcome and costs no other."""
    try:
        return job.run(progress) or Outcome("ok")
    except Exception as error:
        return Outcome.of_error(error)
