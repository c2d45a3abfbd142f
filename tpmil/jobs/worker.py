"""A process that runs jobs, so that a crash in a decoder costs one job and not the server."""

import atexit
import copy
import io
import multiprocessing
import os
import pickle
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from tpmil.analysis.outcome import Outcome
from tpmil.errors import TPMILError
from tpmil.jobs.job import Job, attempt
from tpmil.memory import lasting_imports, limit_arenas, return_freed_memory
from tpmil.processes import SPAWN, end_with_parent, without_main_script
from tpmil.progress import Progress, ProgressCallback, Stopped

_GRACE_SECONDS = 3  # For a slide to save its patches so far, once the server has gone.

_starting = threading.Lock()  # Queues start workers from threads of their own.


class Worker:
    """The server's end. The process ends when the server does, even if that is killed.

    It has the server's priority: someone waits for each job, and at a lower one a busy machine
    would starve it. It imports the modules in `preload` while it waits for its first.
    """

    def __init__(self, preload: Sequence[str] = ()) -> None:
        # Threads that spin while they wait crawl as soon as another process wants their core.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        self._pipe, theirs = SPAWN.Pipe()
        lifeline, self._held_end = SPAWN.Pipe(duplex=False)
        self._process = SPAWN.Process(target=_serve, args=(theirs, lifeline, preload), daemon=True)
        with _starting, without_main_script():
            self._process.start()
        theirs.close()
        lifeline.close()

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def run(self, job: Job, progress: ProgressCallback, stop: threading.Event) -> Outcome:
        """Run a job to its end, or raise Stopped, or TPMILError if the process dies."""
        try:
            # `send` would move a model's tensors to shared memory, of which containers have little.
            _JobPickler(pickled := io.BytesIO()).dump(job)
            self._pipe.send_bytes(pickled.getbuffer())
            asked = False
            while True:
                if stop.is_set() and not asked:
                    self._pipe.send(None)
                    asked = True
                if not self._pipe.poll(0.05):
                    continue
                message = self._pipe.recv()
                if isinstance(message, Outcome):
                    return message
                if isinstance(message, Stopped):
                    raise message
                progress(message)
        except (EOFError, OSError) as error:
            self._process.join(5)
            raise TPMILError(
                "The work stopped unexpectedly. The file may be damaged, or memory ran out."
            ) from error

    def close(self) -> None:
        self._pipe.close()  # An idle worker now ends by itself, and tidies up.
        self._process.join(2)
        self._process.terminate()
        self._process.join()


started_early: list[Worker] = []
"""Where a program leaves a worker that it started before its own slow imports, for a queue."""


class _JobPickler(pickle.Pickler):
    """It copies each dataclass first, as a page may add a cached property to it meanwhile."""

    def reducer_override(self, value: object) -> Any:
        is_record = is_dataclass(value) and not isinstance(value, type)
        return (
            copy.copy(value).__reduce_ex__(pickle.DEFAULT_PROTOCOL) if is_record else NotImplemented
        )


def _serve(pipe: Connection, lifeline: Connection, preload: Sequence[str]) -> None:
    limit_arenas()
    end_with_parent(lifeline, _GRACE_SECONDS)
    # A job may start processes, which a daemon must not. They have lifelines of their own.
    multiprocessing.current_process().daemon = False
    with suppress(EOFError, OSError):
        with lasting_imports():
            for module in preload:
                import_module(module)
            job = pipe.recv()
        while True:
            if job:  # None asks to stop, and may arrive after its job has finished anyway.
                try:
                    pipe.send(attempt(job, _reporter(pipe)))
                except Stopped as stopped:
                    pipe.send(stopped)
                return_freed_memory()
            job = pipe.recv()
    atexit.register(os._exit, 0)  # Taking torch apart would cost time and yet more memory.


def _reporter(pipe: Connection) -> ProgressCallback:
    stage, due = "", 0.0

    def report(progress: Progress) -> None:
        nonlocal stage, due
        if pipe.poll():
            raise Stopped
        if progress.stage != stage or time.monotonic() > due:
            stage, due = progress.stage, time.monotonic() + 0.2
            pipe.send(progress)

    return report
