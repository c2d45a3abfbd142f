"""How long work tells its caller where it stands."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """Either how far a `stage` has come, or a `message` that is worth a line in a log.

    `total` is 0 for a stage that cannot be counted. `detail` says what is being done right now.
    """

    stage: str = ""
    done: float = 0
    total: float = 0
    detail: str = ""
    message: str = ""
    is_error: bool = False

    @property
    def fraction(self) -> float:
        return self.done / self.total if self.total else 0


ProgressCallback = Callable[[Progress], None]
"""It is called often, and may raise `Stopped` to end the work."""


class Stopped(BaseException):
    """Like KeyboardInterrupt, it must pass through any handler of errors."""


def ignore_progress(progress: Progress) -> None:
    pass


def say(progress: ProgressCallback, *messages: str) -> None:
    for message in filter(None, messages):
        progress(Progress(message=message))


def say_notes(progress: ProgressCallback, *notes: str) -> None:
    say(progress, *(f"Note: {note}" for note in notes if note))


def subtask(progress: ProgressCallback, start: Progress, size: float = 1) -> ProgressCallback:
    """A callback for work that takes a larger task from `start` to `size` further on."""
    return lambda step: progress(
        Progress(start.stage, start.done + size * step.fraction, start.total, step.stage)
    )
