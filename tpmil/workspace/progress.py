"""How long work tells its caller where it stands."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`total` is 0 for a stage that cannot be counted."""

    stage: str
    done: int = 0
    total: int = 0


Watch = Callable[[Progress], None]
"""Called often. It may raise `Stopped` to end the work."""


class Stopped(BaseException):
    """Like KeyboardInterrupt, it must pass through any handler of errors."""


def unwatched(progress: Progress) -> None:
    pass
