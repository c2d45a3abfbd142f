"""A file that many threads read at once."""

import os
import threading
import weakref
from pathlib import Path


class SharedFile:
    """It closes itself once unused: a number closed under a reader could become another file's."""

    def __init__(self, path: Path) -> None:
        self.file, self._lock = path.open("rb"), threading.Lock()
        weakref.finalize(self, self.file.close)

    def read(self, offset: int, count: int) -> bytes:
        # On a network disk a read is mostly waiting, which readers must not do in turn.
        if hasattr(os, "pread"):
            return os.pread(self.file.fileno(), count, offset)
        with self._lock:  # Windows can read only from the position that all threads share.
            self.file.seek(offset)
            return self.file.read(count)
