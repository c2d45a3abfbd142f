"""Going through many slides, where one that fails does not stop the others."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from tpmil.analysis.outcome import Outcome
from tpmil.cohort.records import SlideRecord
from tpmil.errors import BadOption, DeviceError, NoScale, TooCoarse, TPMILError
from tpmil.jobs.job import BatchJob, attempt
from tpmil.jobs.overlap import run_overlapped
from tpmil.phrases import listed
from tpmil.pipeline.slide.encoding import encodes_on_gpu
from tpmil.progress import Progress, ProgressCallback, say, subtask
from tpmil.store.database import damage_note

Paths = Path | str | Iterable[Path | str]
SlideCallback = Callable[[SlideRecord, Outcome], None]
"""It is called as each slide ends, and may raise an error to end the batch."""


def absolute_paths(paths: Paths) -> list[Path]:
    """One path or several. A cluster's worker has a working folder of its own."""
    given = [paths] if isinstance(paths, str | os.PathLike | pd.DataFrame) else list(paths)
    if any(isinstance(each, pd.DataFrame) for each in given):
        raise BadOption("TPMIL reads files. Save the DataFrame with to_csv, and give its path.")
    return [Path(each).absolute() for each in given]


def run_batch(
    jobs: Sequence[BatchJob],
    out: Path,
    scheduler: str | None,
    progress: ProgressCallback,
    on_slide: SlideCallback | None = None,
) -> list[Outcome]:
    """Run the jobs here or on a Dask `scheduler`'s workers. The outcomes keep their order."""
    outcomes: dict[Path, Outcome] = {}

    def report(step: Progress) -> None:
        stage = Progress("Slides", len(outcomes), len(jobs))
        (progress if step.message else subtask(progress, stage))(step)

    say(progress, damage_note())
    with closing(_completed(jobs, out, scheduler, report)) as endings:
        for job, outcome in endings:
            if on_slide:
                on_slide(job.record, outcome)
            outcomes[job.record.source] = _for_command(outcome)
            progress(_line(job.record.name, outcomes[job.record.source]))
            report(Progress())
    return [outcomes[job.record.source] for job in jobs]


def table_row(record: SlideRecord, outcome: Outcome) -> dict[str, str]:
    row = {"slide_id": record.name, "status": outcome.status, "message": outcome.message}
    # On Linux a file's name need not be valid Unicode, which a table's text must be.
    return {name: text.encode(errors="backslashreplace").decode() for name, text in row.items()}


def check_unique(record: SlideRecord) -> None:
    if record.namesakes:
        raise TPMILError(
            f"{' and '.join(map(str, record.namesakes))} have the same ID, so one's results would "
            "overwrite the other's. Rename one."
        )


def _completed(
    jobs: Sequence[BatchJob], out: Path, scheduler: str | None, progress: ProgressCallback
) -> Generator[tuple[BatchJob, Outcome], None, None]:
    if scheduler is None:
        say(progress, jobs[0].prepare(progress))
        waiting = deque(jobs)
        # A CPU is busy with one slide. `predict` loads its encoder only once a slide needs it.
        while waiting and not encodes_on_gpu():
            job = waiting.popleft()
            yield job, attempt(job, progress)
        yield from run_overlapped(waiting, progress)
    elif find_spec("distributed"):
        from tpmil.jobs.cluster import run_on_cluster

        yield from run_on_cluster(jobs, out, scheduler, progress)
    else:
        raise TPMILError("A scheduler needs Dask. Install it with: pip install distributed")


def _for_command(outcome: Outcome) -> Outcome:
    """A command cannot ask for another scale as the app does, so such a slide has failed."""
    failed = outcome.status in (NoScale.status, TooCoarse.status, DeviceError.status)
    status = "failed" if failed else outcome.status
    return replace(outcome, status=status, message=f"{outcome.message} {outcome.hint}".rstrip())


def _line(name: str, outcome: Outcome) -> Progress:
    if outcome.status == "failed":
        message = outcome.message if name in outcome.message else f"{name}: {outcome.message}"
        return Progress(message=message, is_error=True)
    verdict = outcome.status.replace("_", " ")
    if outcome.prediction:
        verdict = f"{outcome.prediction} ({outcome.probabilities[outcome.prediction]:.3f})"
    if others := outcome.not_ruled_out[1:]:
        verdict += f", with {listed(others)} not ruled out"
    verdict += ", finished earlier" * outcome.skipped
    return Progress(message=f"{name}: {verdict}. {outcome.message}".rstrip())
