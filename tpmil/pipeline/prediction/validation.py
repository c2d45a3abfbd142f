"""`predict` with labels: how a model does on slides whose classes are known."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from tpmil.analysis.first_look import means_no_tumour
from tpmil.cohort.records import SlideRecord
from tpmil.cohort.sheets import Sheet
from tpmil.errors import TPMILError
from tpmil.evaluation.metrics import validation_metrics
from tpmil.evaluation.sites import describe_sites, site_caution, site_metrics
from tpmil.evaluation.summary import summary_lines
from tpmil.export.run_report import write_run_report
from tpmil.files import write_json
from tpmil.model.model import Model
from tpmil.model.run import METRICS, Run, Scorer
from tpmil.names import match_names
from tpmil.phrases import counted, listed
from tpmil.pipeline.slide.task import SlideTask
from tpmil.store.features import sample_in
from tpmil.store.keys import content_of, key_of


def check_labels(
    sheet: Sheet, records: Sequence[SlideRecord], classes: Sequence[str], notes: list[str]
) -> list[SlideRecord]:
    """The records with their labels spelt like the model's classes. Gaps are added to `notes`.

    The sheet has been matched to the records' names.
    """
    names = [record.name for record in records]
    if not any(record.label or record.case_id for record in records):
        if sheet.rows.empty and sheet.notes:
            raise TPMILError(" ".join(["The sheet labels none of the inputs.", *sheet.notes]))
        raise TPMILError(
            f"The sheet names none of the inputs: it has {listed(sheet.rows.slide_id, 2)}, "
            f"and the inputs are {listed(sorted(names), 2)}."
        )
    labels = match_names((record.label for record in records), classes)
    given = sorted(set(labels) - {""})
    foreign = [label for label in given if label not in classes]
    if given and foreign == given:
        raise TPMILError(
            f"None of the sheet's labels ({listed(foreign)}) is a class of the model "
            f"({listed(classes)})."
        )
    notes += sheet.notes
    for left_out, noun, reason in (
        ([record.name for record in records if not record.label], "input", "with no label"),
        (sorted(set(sheet.rows.slide_id) - set(names)), "labelled slide", "not among the inputs"),
        (foreign, "label", "that the model lacks"),
    ):
        if left_out:
            count = counted(len(left_out), noun)
            notes.append(f"The metrics leave out {count} {reason}: {listed(left_out)}.")
    return [replace(record, label=label) for record, label in zip(records, labels, strict=True)]


def check_samples(tasks: Sequence[SlideTask], model: Model) -> None:
    """A sample that looks normal gets no answer, so the scores would count no missed tumour."""
    names = [t.record.name for t in tasks if t.record.label and sample_in(t.record.features)]
    if names and any(means_no_tumour(name, model) for name in model.classes):
        raise TPMILError(
            f"The features hold only a sample of {counted(len(names), 'slide')} "
            f"({listed(names, 3)}). A sample is never called normal, so the scores would leave out "
            "every tumour that the model misses. Extract those slides whole."
        )


def score_labels(
    predictions: pd.DataFrame, run: Run, tasks: Sequence[SlideTask], sheet: Sheet
) -> tuple[dict[str, Any], list[str]]:
    """The entries of metrics.json that come from labels, and the lines that sum them up."""
    model = run.model
    labelled = [task for task in tasks if task.record.label in model.classes]
    has_answer = set(predictions.slide_id[predictions[f"p_{model.classes[0]}"].notna()])
    scorers = [task.scorer for task in labelled if task.record.name in has_answer]
    names = {task.record.name for task in tasks}
    unlabelled = [task.record.name for task in tasks if not task.record.label]
    left_out = Counter(sheet.left_out.get(name, "not_in_sheet") for name in unlabelled)
    left_out["not_an_input"] = len(set(sheet.rows.slide_id) - names)
    metrics: dict[str, Any] = validation_metrics(predictions, model.classes, model.normal_class) | {
        **site_metrics(predictions, sheet.sites, model.classes),
        "training_patients": training_patients(scorers),
        "labels": sheet.labels,
        "left_out": +left_out,
        "cohort": key_of(*sorted(_identity(task.record) for task in labelled)),
    }
    caution = site_caution(metrics.get("site_alone"))
    return metrics, [*summary_lines(metrics), *describe_sites(metrics), caution]


def training_patients(scorers: Sequence[Scorer]) -> dict[str, int]:
    return {
        "held_out": sum(scorer.fold is not None for scorer in scorers),
        "seen": sum(scorer.saw_patient for scorer in scorers),
    }


def write_validation(metrics: dict[str, Any], run: Run, out: Path) -> None:
    """Write metrics.json, and the report if anything was scored."""
    of_model = {
        "classes": run.model.classes,
        "model": run.path.resolve(),
        "model_key": run.key,
        "normal_class": run.model.normal_class,
    }
    write_json(metrics | of_model, out / METRICS)
    if metrics.get("slides") or "by_patch" in metrics:
        write_run_report(out, run)


def _identity(record: SlideRecord) -> tuple[str, ...]:
    """The same wherever the slide is copied. A file that cannot be read has only its name."""
    with suppress(OSError, TPMILError):
        return (
            record.name,
            record.case_id,
            record.label,
            content_of(record.features or record.source),
        )
    return record.name, record.case_id, record.label
