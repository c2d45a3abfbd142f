"""Child processes that neither run the user's script again nor outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from types import ModuleType

SPAWN = multiprocessing.get_context("spawn")


@contextmanager
def without_main_script() -> Iterator[None]:
    """A spawned process imports its parent's script, and one that trains would train again."""
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def end_with_parent(lifeline: Connection, grace_seconds: float = 0) -> None:
    """Leave Ctrl-C to the parent, and end once it closes its end of `lifeline` or is killed."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        time.sleep(grace_seconds)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
