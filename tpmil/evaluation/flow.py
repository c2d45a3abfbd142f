"""How many slides there were, and why some of them are not in the scores."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from tpmil.evaluation.results import Evaluation
from tpmil.model.run import PREDICTIONS, ROLES
from tpmil.tables import read_table

REASONS = {
    "not_in_sheet": "not in the label sheet",
    "no_label": "with no label",
    "normal_tissue": "of normal tissue labelled as tumour",
    "other_class": "of a class that was not chosen",
    "no_features": "with no feature file",
    "not_an_input": "in the sheet but not among the inputs",
    "other_label": "with a label that the model lacks",
    "unscored": "that could not be scored",
    "untested": "that no fold tested",
}


@dataclass(frozen=True)
class Stage:
    """Of the slides before it, those counted in `left_out` by their reason do not reach it."""

    title: str
    slides: int
    patients: int | None = None
    left_out: tuple[tuple[str, int], ...] = ()


def slide_flow(evaluation: Evaluation, record: dict[str, Any]) -> list[Stage]:
    """`record` is a run's settings or a validation's metrics. Those of 0.1.0 have no `left_out`."""
    left_out, scored = Counter(record.get("left_out", {})), evaluation.slides
    if evaluation.model == evaluation.path:
        table = read_table(evaluation.path / ROLES).drop_duplicates("slide_id")
        titles, loss = ("In the cohort", "Tested on a model that had not seen them"), "untested"
    else:
        table = read_table(evaluation.path / PREDICTIONS)
        titles, loss = ("Labelled with one of the model’s classes", "Scored"), "unscored"
        left_out["other_label"] = int((~table.label.isin(["", *evaluation.classes])).sum())
    cohort = table[table.label.isin(evaluation.classes)]
    reasons = tuple((reason, left_out[reason]) for reason in REASONS if left_out[reason])
    lost = len(cohort) - len(scored)
    patients = cohort.case_id.nunique()
    last = Stage(titles[1], len(scored), scored.case_id.nunique(), ((loss, lost),) if lost else ())
    if "left_out" not in record:
        return [Stage(titles[0], len(cohort), patients), last]
    first = Stage("In the label sheet or among the files", len(cohort) + left_out.total())
    return [first, Stage(titles[0], len(cohort), patients, reasons), last]
