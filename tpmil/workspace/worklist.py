"""Where each slide of a folder stands."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from tpmil.analysis.review import Review, verdict_on
from tpmil.workspace.library import Choice, Entry
from tpmil.workspace.models import model_key
from tpmil.workspace.results import Summary, summary_of
from tpmil.workspace.reviews import latest_reviews
from tpmil.workspace.task import Task
from tpmil.workspace.workspace import Workspace

STATUSES = {
    "running": "Analysing",
    "waiting": "Queued",
    "new": "Not analysed",
    "ok": "Analysed",
    "partial": "Partly damaged",
    "unfamiliar": "Unfamiliar",
    "no_tissue": "No tissue",
    "no_scale": "Needs a scale",
    "failed": "Failed",
}
REVIEWS = {
    "none": "Not reviewed",
    "agree": "Agreed",
    "disagree": "Disagreed",
    "labelled": "Labelled",
    "unsure": "Unsure",
}


@dataclass(frozen=True)
class Row:
    entry: Entry
    task: Task
    summary: Summary
    review: Review | None

    @property
    def confidence(self) -> float | None:
        prediction = self.summary.prediction
        return self.summary.probabilities[prediction] if prediction else None

    @property
    def verdict(self) -> str:
        """What the review says of this prediction, though it may have answered another model."""
        if self.review is None:
            return "none"
        if not self.summary.prediction and self.review.model_key == model_key(self.task.model):
            return self.review.verdict
        return verdict_on(self.summary.prediction, self.review.label)

    @property
    def mistaken(self) -> bool:
        label, prediction = self.entry.label, self.summary.prediction
        return bool(label and prediction and label.casefold() != prediction.casefold())


ORDERS: dict[str, Callable[[Row], tuple[object, ...]]] = {
    "Name": lambda row: (row.entry.name.casefold(),),
    "Least confident": lambda row: (row.confidence is None, row.confidence),
    "Most confident": lambda row: (row.confidence is None, -(row.confidence or 0)),
    "Prediction": lambda row: (row.confidence is None, row.summary.prediction),
    "Status": lambda row: (list(STATUSES).index(row.summary.status),),
    "Review": lambda row: (list(REVIEWS).index(row.verdict),),
}


def rows_of(workspace: Workspace, choice: Choice, entries: list[Entry]) -> list[Row]:
    reviews = latest_reviews(entry.source for entry in entries)
    tasks = [workspace.task(choice, entry) for entry in entries]
    return [
        Row(entry, task, _standing(workspace, task), reviews.get(entry.source))
        for entry, task in zip(entries, tasks, strict=True)
    ]


def select(
    rows: list[Row],
    text: str = "",
    predictions: Collection[str] = (),
    statuses: Collection[str] = (),
    verdicts: Collection[str] = (),
    below: float | None = None,
    order: str = "Name",
) -> list[Row]:
    """The rows that pass every filter that is set. `text` is sought in names, labels and notes."""

    def passes(row: Row) -> bool:
        entry, note = row.entry, row.review.note if row.review else ""
        words = f"{entry.name}\n{entry.case_id}\n{entry.label}\n{note}".casefold()
        return (
            text.strip().casefold() in words
            and (not predictions or row.summary.prediction in predictions)
            and (not statuses or row.summary.status in statuses)
            and (not verdicts or row.verdict in verdicts)
            and (below is None or (row.confidence or 1) < below)
        )

    return sorted(filter(passes, rows), key=ORDERS[order])


def _standing(workspace: Workspace, task: Task) -> Summary:
    # The state first: a job that finishes in between would otherwise show as never started.
    state = workspace.analyses.state(task.key)
    if summary := summary_of(task):
        return summary
    if state is None or state.phase == "cancelled":
        return Summary("new")
    return Summary(state.phase, message=state.text if state.phase == "failed" else "")
