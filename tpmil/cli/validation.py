"""`tpmil predict --labels`: how a model does on slides whose classes are known."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tpmil.cli.console import say
from tpmil.errors import TPMILError
from tpmil.files import write_json
from tpmil.model.run import Run
from tpmil.slides.finding import slide_id
from tpmil.training.folder import METRICS
from tpmil.training.metrics import validation_metrics
from tpmil.training.sheets import Sheet, spelt_like
from tpmil.training.wording import counted, listed


def check_labels(sheet: Sheet, paths: Sequence[Path], classes: Sequence[str]) -> pd.DataFrame:
    """The sheet's rows for these inputs, spelt like the model's classes. Gaps are named now."""
    names = {slide_id(path) for path in paths}
    ids = spelt_like(sheet.rows.slide_id, names)
    rows = sheet.rows.assign(slide_id=ids)[[name in names for name in ids]]
    if rows.empty:
        raise TPMILError(
            f"The sheet names none of the inputs: it has {listed(sheet.rows.slide_id, 2)}, "
            f"and they are {listed(sorted(names), 2)}."
        )
    spelling = {name.casefold(): name for name in classes}
    rows = rows.assign(label=[spelling.get(label.casefold(), label) for label in rows.label])
    foreign = rows.label[~rows.label.isin(classes)]
    if len(foreign) == len(rows):
        raise TPMILError(
            f"None of the sheet's labels ({listed(foreign.unique())}) is a class of the model "
            f"({listed(classes)})."
        )
    for note in sheet.notes:
        say(f"Note: {note}")
    for left_out, noun, reason in (
        (sorted(names - set(rows.slide_id)), "input", "with no label"),
        (sorted(set(ids) - names), "labelled slide", "not among the inputs"),
        (foreign.unique(), "label", "that the model lacks"),
    ):
        if len(left_out):
            count = counted(len(left_out), noun)
            say(f"Note: The metrics leave out {count} {reason}: {listed(left_out)}.")
    return rows


def write_validation(
    predictions: pd.DataFrame, run: Run, inputs: Sequence[Path], features: Path | None, out: Path
) -> None:
    """`predictions` has each slide's case_id and label, empty where the sheet has none."""
    metrics = validation_metrics(predictions[predictions.label != ""], run.model.classes)
    sources = {
        "model": str(run.path.resolve()),
        "inputs": [str(path.resolve()) for path in inputs],
        "features": features and str(features.resolve()),
    }
    write_json(metrics | sources, out / METRICS)
    say(f"\n{counted(metrics['slides'], 'slide')} of {counted(metrics['patients'], 'patient')}:")
    for key, name in ("auc", "AUC"), ("accuracy", "Accuracy"):
        value, low, high = metrics["by_slide"][key].values()
        if value is not None:
            interval = "" if low is None else f" (95% interval {low:.3f} to {high:.3f})"
            say(f"{name:<10}{value:.3f}{interval}")
    if metrics["unfamiliar"]:
        say(f"This includes {counted(metrics['unfamiliar'], 'unfamiliar slide')}.")
    if metrics["unscored"]:
        say(f"It leaves out {counted(metrics['unscored'], 'slide')} that could not be scored.")
