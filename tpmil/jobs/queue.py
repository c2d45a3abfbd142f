"""A queue of background jobs. It belongs to the server, so it outlives reruns and reloads."""

import statistics
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from tpmil.analysis.outcome import Outcome
from tpmil.errors import DeviceError
from tpmil.jobs.job import Job, QueuedJob
from tpmil.jobs.worker import Worker
from tpmil.progress import Progress, ProgressCallback, Stopped, ignore_progress

IDLE_SECONDS = 60
"""A worker holds most of a gigabyte, so it ends when it has not been needed for this long."""
_DEVICE_TRIES = 2


@dataclass(frozen=True)
class JobState:
    """Where a job stands. One that has finished has no state: its result is in the cache.

    A cancelled job has a `text` only if it had begun.
    """

    phase: Literal["waiting", "running", "cancelled", "failed"]
    text: str = ""
    fraction: float = 0
    seconds_left: float | None = None

    @property
    def active(self) -> bool:
        return self.phase in ("waiting", "running")


class JobQueue[J: QueuedJob]:
    """Runs one job at a time, and each key once. `on_change` is told what is still to do.

    The next job is the first of the lowest `rank`. One that has ended well keeps its place in the
    queue if it has a `sequel`, which must have its key. A `worker` is started when one is needed.
    """

    def __init__(
        self,
        on_change: Callable[[list[J]], None] = lambda jobs: None,
        rank: Callable[[J], float] = lambda job: 0,
        sequel: Callable[[J], J | None] = lambda job: None,
        worker: Worker | None = None,
    ) -> None:
        self._on_change, self._rank, self._sequel = on_change, rank, sequel
        self._jobs: dict[str, J] = {}  # In order, and including the one that runs.
        self._states: dict[str, JobState] = {}
        self._turns = Counter[str]()
        self._running: str | None = None
        self._durations: dict[type, deque[float]] = defaultdict(lambda: deque(maxlen=20))
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._closed = self._is_warm = False
        self._worker, self._last_need = worker, time.monotonic()
        self._warm_up: Job | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._jobs)

    def state(self, key: str) -> JobState | None:
        return self._states.get(key)

    def snapshot(self) -> tuple[dict[str, JobState], dict[str, int]]:
        """Each job's state, and how many turns it has had. Any turn may have stored something."""
        with self._changed:
            return dict(self._states), dict(self._turns)

    def submit(self, jobs: Iterable[J], *, first: bool = False) -> None:
        """Each replaces any of its key. With `first`, whatever else runs steps aside a while."""
        new = {job.key: job for job in jobs}
        with self._changed:
            self._states |= {key: JobState("waiting") for key in new if key not in self._jobs}
            self._jobs = (new | self._jobs if first else self._jobs) | new
            if first and new and self._running not in new:
                self._stop.set()
            self._note_change()

    def cancel(self, keys: Iterable[str] | None = None) -> None:
        """Cancel these jobs, or all."""
        with self._changed:
            for key in list(self._jobs if keys is None else keys):
                if self._jobs.pop(key, None):
                    self._states[key] = JobState("cancelled", "Stopped." * (key == self._running))
            if self._running not in self._jobs:
                self._stop.set()
            self._note_change()

    def exchange(self, change: Callable[[J], J]) -> None:
        """Put another job in each one's place. One that is running stops if its key changes."""
        with self._changed:
            new = {job.key: job for job in map(change, self._jobs.values())}
            for key in self._jobs.keys() - new.keys():
                del self._states[key]
            self._states |= {key: JobState("waiting") for key in new if key not in self._jobs}
            self._jobs = new
            if self._running not in new:
                self._stop.set()
            self._note_change()

    def keys_of(self, kind: type[J]) -> set[str]:
        """Of the jobs of exactly this type."""
        with self._changed:
            return {key for key, job in self._jobs.items() if type(job) is kind}

    def seconds_left(self, kind: type[J]) -> float | None:
        """For all the jobs of a kind, if those so far are any guide."""
        with self._changed:
            keys = self.keys_of(kind)
            state = self._states[self._running] if self._running in keys else None
            current = state.seconds_left if state else None
            if self._durations[kind]:
                each = statistics.fmean(self._durations[kind])
            elif state and current is not None and state.fraction < 1:
                each = current / (1 - state.fraction)
            else:
                return None
            return each * max(0, len(keys) - 1) + (each if current is None else current)

    def keep_worker(self) -> None:
        """Someone is at work who may soon need it."""
        self._last_need = time.monotonic()

    def warm_up(self, job: Job) -> None:
        """Keep the worker or, if it has run nothing yet, have it run this ahead of any need."""
        with self._changed:
            self.keep_worker()
            if not self._is_warm:
                self._warm_up = job
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._stop.set()
            self._changed.notify()
        self._thread.join(5)  # Time for the job to put its work so far away.
        self._end_worker()

    def _note_change(self) -> None:
        self._changed.notify()
        self._on_change(list(self._jobs.values()))

    def _work(self) -> None:
        while True:
            with self._changed:
                self._wait_for_work()
                if self._closed:
                    return
                self._stop.clear()
                warm_up, self._warm_up = self._warm_up, None
                if busy := bool(self._jobs):
                    key, job = min(self._jobs.items(), key=lambda entry: self._rank(entry[1]))
                    self._running = key
            if not busy:  # Outside the lock, because either can take seconds.
                if warm_up:
                    with suppress(Stopped, Exception):  # A real job will say what is wrong.
                        self._in_worker(warm_up, ignore_progress)
                else:
                    self._end_worker()
                continue
            ending = self._run(key, job)
            sequel = None if ending else self._sequel(job)
            with self._changed:
                self._running = None
                self._turns[key] += 1
                if self._closed or key not in self._jobs:
                    continue
                if sequel:
                    ending = JobState("waiting")
                    if self._jobs[key] is job:  # Otherwise it has been asked for again meanwhile.
                        self._jobs[key] = sequel
                if ending:
                    self._states[key] = ending
                else:
                    del self._states[key]
                if not (ending and ending.active):
                    del self._jobs[key]
                    self._note_change()

    def _wait_for_work(self) -> None:
        """Or until the worker has been idle for too long."""
        while not (self._jobs or self._closed or self._warm_up):
            if self._worker and self._idle_seconds_left() <= 0:
                return
            self._changed.wait(self._idle_seconds_left() if self._worker else None)

    def _idle_seconds_left(self) -> float:
        return self._last_need + IDLE_SECONDS - time.monotonic()

    def _run(self, key: str, job: J) -> JobState | None:
        timer, start = _Timer(), time.monotonic()

        def report(progress: Progress) -> None:
            with self._changed:
                if key in self._jobs:
                    self._states[key] = timer.state(progress)

        try:
            report(Progress("Starting"))
            for _ in range(_DEVICE_TRIES):
                outcome = self._in_worker(job, report)
                if outcome.status != DeviceError.status:
                    break
                self._end_worker()  # After most errors, CUDA works again only in a new process.
        except Stopped:
            return JobState("waiting")
        except Exception as error:  # The process died or could not start, or the job could not go.
            outcome = Outcome.of_error(error)
        if outcome.status in ("failed", DeviceError.status):
            return JobState("failed", outcome.message)
        self._durations[type(job)].append(time.monotonic() - start)
        return None

    def _in_worker(self, job: Job, progress: ProgressCallback) -> Outcome:
        if not (self._worker and self._worker.alive):
            self._worker = Worker()
        self._is_warm = True
        try:
            return self._worker.run(job, progress, self._stop)
        finally:
            self.keep_worker()

    def _end_worker(self) -> None:
        worker, self._worker, self._is_warm = self._worker, None, False
        if worker:
            worker.close()


class _Timer:
    """Turns progress into time left, from the pace since the stage began."""

    def __init__(self) -> None:
        self._first, self._start = Progress(""), 0.0

    def state(self, now: Progress) -> JobState:
        if now.stage != self._first.stage:
            self._first, self._start = now, time.monotonic()
        gained, spent = now.done - self._first.done, time.monotonic() - self._start
        left = (now.total - now.done) * spent / gained if gained > 0 and spent > 1 else None
        return JobState("running", now.stage, now.fraction, left)
