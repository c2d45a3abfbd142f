"""`predict` with labels: how a model does on slides whose classes are known."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tpmil.cohort.records import SlideRecord
from tpmil.cohort.sheets import Sheet
from tpmil.errors import TPMILError
from tpmil.evaluation.metrics import validation_metrics
from tpmil.evaluation.summary import summary_lines
from tpmil.files import write_json
from tpmil.model.run import METRICS, Run
from tpmil.names import match_names
from tpmil.phrases import counted, listed


def check_labels(
    sheet: Sheet, records: Sequence[SlideRecord], classes: Sequence[str], notes: list[str]
) -> list[SlideRecord]:
    """The records with their labels spelt like the model's classes. Gaps are added to `notes`."""
    names = [record.name for record in records]
    sheet = sheet.matched_to(names)
    if not any(record.label or record.case_id for record in records):
        raise TPMILError(
            f"The sheet names none of the inputs: it has {listed(sheet.rows.slide_id, 2)}, "
            f"and they are {listed(sorted(names), 2)}."
        )
    labels = match_names((record.label for record in records), classes)
    given = sorted(set(labels) - {""})
    foreign = [label for label in given if label not in classes]
    if given and foreign == given:
        raise TPMILError(
            f"None of the sheet's labels ({listed(foreign)}) is a class of the model "
            f"({listed(classes)})."
        )
    notes += [f"Note: {note}" for note in sheet.notes]
    for left_out, noun, reason in (
        ([record.name for record in records if not record.label], "input", "with no label"),
        (sorted(set(sheet.rows.slide_id) - set(names)), "labelled slide", "not among the inputs"),
        (foreign, "label", "that the model lacks"),
    ):
        if left_out:
            count = counted(len(left_out), noun)
            notes.append(f"Note: The metrics leave out {count} {reason}: {listed(left_out)}.")
    return [replace(record, label=label) for record, label in zip(records, labels, strict=True)]


def write_validation(
    predictions: pd.DataFrame, run: Run, inputs: Sequence[Path], features: Path | None, out: Path
) -> list[str]:
    """Write metrics.json, and return the lines that sum it up."""
    metrics = validation_metrics(predictions, run.model.classes, run.model.normal_class)
    sources = {
        "model": str(run.path.resolve()),
        "model_key": run.key,
        "normal_class": run.model.normal_class,
        "inputs": [str(path.resolve()) for path in inputs],
        "features": features and str(features.resolve()),
    }
    write_json(metrics | sources, out / METRICS)
    return summary_lines(metrics)
