"""Where each slide of a folder stands."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import pandas as pd

from tpmil.analysis.first_look import FirstLook
from tpmil.analysis.opinions import Opinions
from tpmil.analysis.outcome import Outcome
from tpmil.analysis.review import verdict_on
from tpmil.cohort.records import SlideRecord
from tpmil.jobs.job import QueuedJob
from tpmil.jobs.queue import JobQueue, JobState
from tpmil.model.calibration import LIST_SEPARATOR
from tpmil.model.model import Model
from tpmil.names import natural_order
from tpmil.pipeline.first_look import first_look_of
from tpmil.pipeline.task import SlideTask
from tpmil.render.wording import rivals
from tpmil.store.reviews import latest_reviews  # noqa: TID251 (no blind reader gets here)

STATUSES = {
    "running": "Analysing",
    "waiting": "Queued",
    "new": "Not analysed",
    "ok": "Analysed",
    "sample": "Sample only",
    "partial": "Partly damaged",
    "unfamiliar": "Unfamiliar",
    "no_tissue": "No tissue",
    "no_scale": "Needs a scale",
    "too_coarse": "Too coarse",
    "failed": "Failed",
    "missing": "File is gone",
}
REVIEWS = {
    "none": "Not reviewed",
    "disputed": "Readers disagree",
    "agree": "Agreed",
    "disagree": "Disagreed",
    "labelled": "Labelled",
    "unsure": "Unsure",
}


@dataclass(frozen=True)
class Row:
    """A `first_look` is only ever drawn and sorted by. Filters, counts and downloads ignore it."""

    task: SlideTask
    outcome: Outcome
    opinions: Opinions | None
    first_look: FirstLook | None = None

    @property
    def record(self) -> SlideRecord:
        return self.task.record

    @property
    def confidence(self) -> float | None:
        prediction = self.outcome.prediction
        return self.outcome.probabilities[prediction] if prediction else None

    @property
    def first_answer(self) -> str:
        return (self.first_look and self.first_look.answer) or ""

    @property
    def rivals(self) -> list[str]:
        """The other classes that this slide does not rule out."""
        listed = self.outcome.not_ruled_out
        return rivals(listed, self.task.model) if listed else []

    @property
    def verdict(self) -> str:
        """What the readers say of this prediction, though they may have answered another model."""
        if not self.opinions:
            return "none"
        if not (review := self.opinions.standing):
            return "disputed"
        chances, shown = self.outcome.probabilities, self.outcome.prediction
        if not chances and review.model_key == self.task.model.key:
            return review.verdict  # The result that it answered has left the cache.
        if chances and review.prediction:  # An unfamiliar slide's answer was shown anyway.
            shown = max(chances, key=chances.__getitem__)
        return verdict_on(shown, review.label)

    @property
    def mistaken(self) -> bool:
        """A label that is none of the model's classes says nothing of its answer."""
        label, prediction = self.record.label, self.outcome.prediction
        return bool(prediction) and label in self.outcome.probabilities and label != prediction


ORDERS: dict[str, Callable[[Row], tuple[object, ...]]] = {
    "Name": lambda row: (natural_order(row.record.name),),
    "Least confident": lambda row: (row.confidence is None, row.confidence),
    "Most confident": lambda row: (row.confidence is None, -(row.confidence or 0)),
    "Prediction": lambda row: (
        row.confidence is None,
        not row.first_answer,
        row.outcome.prediction or row.first_answer,
    ),
    "Status": lambda row: (list(STATUSES).index(row.outcome.status),),
    "Review": lambda row: (list(REVIEWS).index(row.verdict),),
}
ORDERS_WITHOUT_VERDICT = "Name", "Status", "Review"


def rows_of(tasks: list[SlideTask], queue: JobQueue[QueuedJob]) -> list[Row]:
    reviews = latest_reviews(task.record.source for task in tasks)
    return [_row(task, queue, reviews.get(task.record.source)) for task in tasks]


def select(
    rows: list[Row],
    text: str = "",
    predictions: Collection[str] = (),
    statuses: Collection[str] = (),
    verdicts: Collection[str] = (),
    below: float | None = None,
    mistaken: bool = False,
    order: str = "Name",
    undecided: bool = False,
) -> list[Row]:
    """The rows that pass every filter that is set. `text` is sought in names, labels and notes."""

    def passes(row: Row) -> bool:
        record, reviews = row.record, row.opinions.latest if row.opinions else ()
        note = "\n".join(review.note for review in reviews)
        words = f"{record.name}\n{record.case_id}\n{record.label}\n{note}".casefold()
        return (
            text.strip().casefold() in words
            and (not predictions or row.outcome.prediction in predictions)
            and (not statuses or row.outcome.status in statuses)
            and (not verdicts or row.verdict in verdicts)
            and (not mistaken or row.mistaken)
            and (not undecided or bool(row.rivals))
            and (below is None or (row.confidence or 1) < below)
        )

    return sorted(filter(passes, rows), key=ORDERS[order])


def row_table(rows: list[Row], model: Model) -> pd.DataFrame:
    classes, tissues = model.classes, () if model.gives_verdict else model.prototypes
    table = pd.DataFrame(
        {
            "slide_id": row.record.name,
            "case_id": row.record.case_id,
            "status": STATUSES[row.outcome.status],
            "prediction": row.outcome.prediction,
            # As on screen, an unfamiliar slide gets none.
            **{f"p_{c}": row.confidence and row.outcome.probabilities[c] for c in classes},
            **{f"share_{name}": row.outcome.shares.get(name) for name in tissues},
            "label": row.record.label,
            "review": REVIEWS[row.verdict],
            "review_label": row.opinions and row.opinions.label,
            "message": row.outcome.message,
            "not_ruled_out": LIST_SEPARATOR.join(row.outcome.not_ruled_out),
        }
        for row in rows
    )
    return table.drop(columns=[] if classes else ["prediction", "not_ruled_out"], errors="ignore")


def _row(task: SlideTask, queue: JobQueue[QueuedJob], opinions: Opinions | None) -> Row:
    # The state first: a job that finishes in between would otherwise show as never started.
    state = queue.state(task.key)
    # A result takes its first look away, so a long queue need not be searched for results.
    if state and state.active and (look := first_look_of(task)):
        return Row(task, Outcome(state.phase), opinions, look)
    outcome = task.outcome() or _without_result(task, state)
    return Row(task, outcome, opinions, first_look_of(task) if outcome.status == "new" else None)


def _without_result(task: SlideTask, state: JobState | None) -> Outcome:
    if not task.record.source.exists():
        return Outcome("missing")
    if state is None or state.phase == "cancelled":
        return Outcome("new")
    return Outcome(state.phase, message=state.text if state.phase == "failed" else "")
