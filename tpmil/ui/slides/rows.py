"""Where each slide of a folder stands."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from tpmil.analysis.first_look import FirstLook
from tpmil.analysis.opinions import Opinions
from tpmil.analysis.outcome import Outcome
from tpmil.analysis.review import verdict_on
from tpmil.cohort.records import SlideRecord
from tpmil.files import at_once
from tpmil.jobs.queue import JobState
from tpmil.model.calibration import LIST_SEPARATOR
from tpmil.model.model import Model
from tpmil.names import natural_order
from tpmil.pipeline.cache_space import feature_bytes
from tpmil.pipeline.slide.first_look import first_look_of
from tpmil.pipeline.slide.task import SlideTask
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
    "too_coarse": "Resolution too low",
    "failed": "Failed",
    "missing": "File missing",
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
    """A `first_look` is only ever drawn and sorted by. Filters, counts and downloads ignore it.

    `feature_bytes` is a guess at what encoding the slide will add to the cache. What filters and
    orders need is remembered, since every click asks it of every row.
    """

    task: SlideTask
    outcome: Outcome
    opinions: Opinions | None
    first_look: FirstLook | None = None
    feature_bytes: int = 0

    @cached_property
    def record(self) -> SlideRecord:
        return self.task.record

    @cached_property
    def words(self) -> str:
        record, reviews = self.record, self.opinions.latest if self.opinions else ()
        note = "\n".join(review.note for review in reviews)
        return f"{record.name}\n{record.case_id}\n{record.label}\n{note}".casefold()

    @cached_property
    def name_order(self) -> list[str | int]:
        return natural_order(self.record.name)

    @cached_property
    def confidence(self) -> float | None:
        prediction = self.outcome.prediction
        return self.outcome.probabilities[prediction] if prediction else None

    @property
    def first_answer(self) -> str:
        return (self.first_look and self.first_look.answer) or ""

    @cached_property
    def rivals(self) -> list[str]:
        """The other classes that this slide does not rule out."""
        listed = self.outcome.not_ruled_out
        return rivals(listed, self.task.model) if listed else []

    @cached_property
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
    "Name": lambda row: (row.name_order,),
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


def stored_rows(tasks: list[SlideTask]) -> list[Row]:
    """What the disk says of each slide. The queue's part is added by `with_state`."""
    reviews = latest_reviews(task.record.source for task in tasks)
    return at_once(lambda task: _stored_row(task, reviews.get(task.record.source)), tasks)


def with_state(row: Row, state: JobState | None) -> Row:
    if row.outcome.status != "new" or state is None or state.phase == "cancelled":
        return row
    if state.active:
        return replace(row, outcome=Outcome(state.phase))
    return replace(row, outcome=Outcome("failed", message=state.text), first_look=None)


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
    sought = text.strip().casefold()

    def passes(row: Row) -> bool:
        return (
            sought in row.words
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


def _stored_row(task: SlideTask, opinions: Opinions | None) -> Row:
    _ = task.key  # It looks at the files, and is remembered. This is the thread to wait in.
    if outcome := task.outcome():
        return Row(task, outcome, opinions)
    if not task.record.source.exists():
        return Row(task, Outcome("missing"), opinions)
    return Row(task, Outcome("new"), opinions, first_look_of(task), feature_bytes(task))
