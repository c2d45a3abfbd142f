"""The answer of a slow look at the disk, for a page that cannot wait for a new one."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tpmil.errors import TPMILError

_FRESH_SECONDS = 3
_REST = 20  # Times as long as the look took, so that looking is a twentieth of the time at most.


class Renewed[T]:
    """It looks once when it is made, and again when it is asked for an answer that has aged."""

    def __init__(self, look: Callable[[], T]) -> None:
        start, self._look, self._looking = time.monotonic(), look, threading.Lock()
        self.last = look()
        self._note_time(start)

    def fresh(self) -> T:
        """Wait for the new answer."""
        if (start := time.monotonic()) > self._time + _FRESH_SECONDS:
            # An answer that has not changed stays the same object, which is quick to compare.
            if (new := self._look()) != self.last:
                self.last = new
            self._note_time(start)
        return self.last

    def latest(self) -> T:
        """Give the last answer, and leave the new one for a later call."""
        is_due = time.monotonic() > self._time + max(_FRESH_SECONDS, _REST * self._seconds)
        if is_due and self._looking.acquire(blocking=False):
            threading.Thread(target=self._renew, daemon=True).start()
        return self.last

    def _renew(self) -> None:
        try:
            with suppress(TPMILError, OSError):  # The next call tries again.
                self.fresh()
        finally:
            self._looking.release()

    def _note_time(self, start: float) -> None:
        self._time = time.monotonic()
        self._seconds = self._time - start
