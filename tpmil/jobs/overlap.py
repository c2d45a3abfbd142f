"""Several jobs under way at once, so that a GPU need not wait between slides."""

import threading
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

from tpmil.analysis.outcome import Outcome
from tpmil.jobs.job import Job, attempt
from tpmil.progress import Progress, ProgressCallback, Stopped

AT_ONCE = 3  # One finds its tissue, one is encoded, and one writes its files.


def run_overlapped[J: Job](
    jobs: Sequence[J], progress: ProgressCallback
) -> Generator[tuple[J, Outcome], None, None]:
    """Outcomes and progress come in the jobs' order, on this thread. Closing it stops them all."""
    stop = threading.Event()

    def start(job: J) -> tuple[Future[Outcome], SimpleQueue[Progress | None]]:
        steps: SimpleQueue[Progress | None] = SimpleQueue()

        def report(step: Progress) -> None:
            if stop.is_set():
                raise Stopped
            steps.put(step)

        future = pool.submit(attempt, job, report)
        future.add_done_callback(lambda _: steps.put(None))
        return future, steps

    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        for job, (future, steps) in zip(jobs, list(map(start, jobs)), strict=True):
            while step := steps.get():
                progress(step)
            yield job, future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop.set()
        pool.shutdown()
