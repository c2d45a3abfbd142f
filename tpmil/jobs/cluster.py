"""`--scheduler`: slides spread over the workers of a Dask cluster.

Each worker is handed one slide at a time, by name. Left to itself, Dask gives a worker a task for
each of its threads, though one slide fills all the cores, and blames them all if the worker dies.
"""

import logging
import pickle
import tempfile
import threading
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pathlib import Path

from distributed import Client, Future, KilledWorker, get_worker

from tpmil.analysis.outcome import Outcome
from tpmil.errors import DeviceError, TPMILError, explain
from tpmil.jobs.job import BatchJob, attempt
from tpmil.memory import reuse_freed_memory
from tpmil.progress import Progress, ProgressCallback, Stopped, say

_TRIES = 2
_POLL_SECONDS = 0.5
# Another command may be using the same worker, and a process holds only one encoder.
_turn = threading.Lock()


def run_on_cluster(
    jobs: Sequence[BatchJob], out: Path, address: str, progress: ProgressCallback
) -> Generator[tuple[BatchJob, Outcome], None, None]:
    """Each slide's outcome as it comes. Closing this cancels the slides that are under way."""
    # It would print tracebacks for a lost connection, which gets a sentence below.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    say(progress, f"Connecting to {address}.")
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise TPMILError(
            f"No Dask scheduler can be reached at “{address}” ({error}). Check that it is "
            "running, and that the address is like tcp://host:8786."
        ) from error
    # A worker with an unshared folder of the same name would write results that nobody finds.
    with client, tempfile.NamedTemporaryFile(dir=out, prefix=".") as token:
        try:
            yield from _Dispatcher(client, jobs, Path(token.name), progress).run()
        except (CancelledError, OSError) as error:
            raise TPMILError(
                f"The scheduler at {address} was lost. Run the command again to go on: it skips "
                "what is finished."
            ) from error


class _Dispatcher:
    def __init__(
        self, client: Client, jobs: Sequence[BatchJob], token: Path, progress: ProgressCallback
    ) -> None:
        self._client, self._progress, self._waiting = client, progress, deque(jobs)
        needs = {path for job in jobs for path in job.needs if path and path.exists()}
        self._prepare = partial(_prepare, jobs[0], sorted(needs), token)
        # By worker. Its first task has no slide: it checks the worker, and gets it ready.
        self._busy: dict[str, tuple[BatchJob | None, Future[object]]] = {}
        self._ready: set[str] = set()
        self._unfit: set[str] = set()
        self._deaths: Counter[Path | None] = Counter()
        self._news = threading.Event()

    def run(self) -> Iterator[tuple[BatchJob, Outcome]]:
        before = None
        while self._waiting or any(job for job, _ in self._busy.values()):
            self._news.wait(_POLL_SECONDS)
            self._news.clear()
            workers = self._workers()
            yield from self._collect(workers)
            if workers and self._unfit.issuperset(workers):
                raise TPMILError("None of the cluster's workers can be used.")
            if not workers and workers != before and self._waiting:
                say(self._progress, "The cluster has no workers. Waiting for one to join.")
            self._hand_out([name for name, status in workers.items() if status == "running"])
            self._progress(Progress(f"{len(self._busy)} of {len(workers)} workers busy"))
            before = workers

    def _workers(self) -> dict[str, str]:
        """Each one's status. One that is short of memory, or about to leave, is not "running"."""
        scheduler = self._client.scheduler
        if scheduler is None or self._client.status != "running":
            raise ConnectionError
        # Not `scheduler_info`, which hides a lost connection behind its last answer.
        workers = self._client.sync(scheduler.identity, n_workers=-1)["workers"]
        return {name: worker["status"] for name, worker in workers.items()}

    def _hand_out(self, workers: list[str]) -> None:
        for worker in workers:
            if not self._waiting or worker in self._busy or worker in self._unfit:
                continue
            job = self._waiting.popleft() if worker in self._ready else None
            work = partial(_on_worker, partial(attempt, job) if job else self._prepare)
            # As bytes, or the scheduler would import torch, and a worker without TPMIL would crash.
            with warnings.catch_warnings(action="ignore"):  # That a model makes a large message.
                future = self._client.submit(
                    lambda packed: pickle.loads(packed)(),
                    pickle.dumps(work),
                    key=f"tpmil-{uuid.uuid4().hex}",
                    workers=[worker],
                )
            future.add_done_callback(lambda _: self._news.set())
            self._busy[worker] = job, future

    def _collect(self, workers: dict[str, str]) -> Iterator[tuple[BatchJob, Outcome]]:
        for worker, (job, future) in list(self._busy.items()):
            answer = _answer(future)
            if answer is None and worker in workers:
                continue
            del self._busy[worker]
            future.release()
            if answer is None or isinstance(answer, KilledWorker):
                yield from self._retry_or_fail(worker, job)
            elif job and isinstance(answer, Outcome) and answer.status != DeviceError.status:
                yield job, answer
            elif isinstance(answer, str):
                self._ready.add(worker)
                say(self._progress, f"Worker {worker}: {answer}")
            else:
                # Left in, it would fail every slide long before the others had finished one.
                self._unfit.add(worker)
                self._waiting.extend([job] if job else [])
                message = f"Worker {worker} is left out. {_reason(answer)}"
                self._progress(Progress(message=message, is_error=True))

    def _retry_or_fail(
        self, worker: str, job: BatchJob | None
    ) -> Iterator[tuple[BatchJob, Outcome]]:
        path = job.record.source if job else None
        self._deaths[path] += 1
        again = self._deaths[path] < _TRIES
        if job and path and again:
            say(self._progress, f"Worker {worker} stopped, so {path.name} will be tried again.")
            self._waiting.append(job)  # Last, in case it is the slide that kills workers.
        elif job and path:
            message = (
                f"{_TRIES} workers stopped while working on {path.name}. The file may be damaged, "
                "or their memory or time ran out."
            )
            yield job, Outcome("failed", message=message)
        elif not again and not self._ready:
            raise TPMILError("Workers keep stopping as they get ready. They may need more memory.")


def _answer(future: "Future[object]") -> object:
    """What the task returned or raised, or None so far."""
    # If the worker has died with the result, Dask would wait for ever for it to come back.
    with suppress(TimeoutError):
        if future.done():
            return future.exception(timeout=10) or future.result(timeout=10)
    return None


def _reason(error: object) -> str:
    if isinstance(error, Outcome):
        return error.message
    if isinstance(error, ImportError):
        return f"Its environment lacks TPMIL, or has another version ({error})."
    return str(error) if isinstance(error, TPMILError) else f"It failed with {error!r}."


def _on_worker(work: Callable[[ProgressCallback], object]) -> object:
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def check_wanted(progress: Progress) -> None:
        # Dask cannot interrupt a thread. It only marks the task, once nobody wants its result.
        if task.state == "cancelled":
            raise Stopped

    with _turn:
        try:
            check_wanted(Progress())
            return work(check_wanted)
        except Stopped:
            return TPMILError("Its task was cancelled.")
        except TPMILError as error:
            return error
        except OSError as error:
            return TPMILError(explain(error))


def _prepare(job: BatchJob, needs: list[Path], token: Path, progress: ProgressCallback) -> str:
    for path in token, *needs:
        if not path.exists():
            raise TPMILError(
                f"It cannot see {token.parent if path == token else path}. The inputs and the "
                "output folder must be on a shared disk, under the same paths on every machine."
            )
    # Dask has it handed back at once, so every layer of every batch would ask for it anew.
    reuse_freed_memory()
    return job.prepare(progress)
