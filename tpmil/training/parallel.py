"""Running folds side by side.

A step is too small to share between threads, so each fold gets one thread of one process. That
also makes the result the same on any number of cores.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

import torch

from tpmil.errors import TPMILError
from tpmil.processes import SPAWN, end_with_parent, without_main_script
from tpmil.progress import Progress, ProgressCallback, subtask

Task = Callable[[ProgressCallback], None]

_shares: Any = None  # In a worker: the parent's array of how far each task has come.


def workers_for(tasks: int, cores: int) -> int:
    """One for each core, or a few more where the last task would otherwise run alone."""
    return -(-tasks // max(1, tasks // cores))


def run_tasks(tasks: Sequence[Task], workers: int, progress: ProgressCallback) -> None:
    """Run every task, and report the share of the whole that is done."""
    if min(workers, len(tasks)) > 1:
        _run_in_processes(tasks, min(workers, len(tasks)), progress)
        return
    with one_thread():
        for done, task in enumerate(tasks):
            task(subtask(progress, Progress("", done, len(tasks))))


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Weight decay shrinks unused weights into denormal numbers, on which CPUs are slow.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def _run_in_processes(tasks: Sequence[Task], workers: int, progress: ProgressCallback) -> None:
    shares = SPAWN.RawArray("d", len(tasks))
    lifeline, held_end = SPAWN.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, SPAWN, _start, (shares, lifeline))
    try:
        with without_main_script():
            pending = {pool.submit(_run, task, number) for number, task in enumerate(tasks)}
        while pending:
            finished, pending = wait(pending, timeout=0.2)
            for future in finished:
                future.result()
            progress(Progress("", sum(shares), len(tasks)))
    except BrokenProcessPool as error:
        raise TPMILError(
            "A training process was killed, perhaps for lack of memory.",
            "Run the same command with --workers 1 to go on.",
        ) from error
    finally:
        held_end.close()
        pool.shutdown(cancel_futures=True)


def _start(shares: Any, lifeline: Connection) -> None:
    global _shares
    _shares = shares
    end_with_parent(lifeline)


def _run(task: Task, number: int) -> None:
    with one_thread():
        task(lambda now: _shares.__setitem__(number, now.fraction))
