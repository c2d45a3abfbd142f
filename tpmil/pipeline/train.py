"""From feature files and a label sheet to a cross-validated run."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tpmil.cohort.cohort import FEW_PATIENTS, TOO_FEW, gather_cohort
from tpmil.cohort.sheets import read_sheet
from tpmil.cohort.split_files import read_splits
from tpmil.cohort.splits import make_splits
from tpmil.errors import BadOption, check_option
from tpmil.evaluation.maps import describe_maps
from tpmil.evaluation.summary import figure, summary_lines
from tpmil.features.catalogue import given_recipe
from tpmil.features.devices import choose_device, core_count
from tpmil.files import output_folder
from tpmil.model.model import METHOD_TITLES
from tpmil.model.run import Run, load_model
from tpmil.names import name_key
from tpmil.phrases import counted
from tpmil.progress import ProgressCallback, say
from tpmil.progress_bar import progress_bar
from tpmil.training.crossvalidation import train_run
from tpmil.training.methods import METHODS
from tpmil.training.parallel import workers_for
from tpmil.training.plan import RunPlan, open_run_folder, scratch_folder


def train(
    features: Path | str,
    labels: Path | str,
    out: Path | str,
    *,
    method: str = "tpmil",
    folds: int = 5,
    epochs: int | None = None,
    seed: int = 0,
    label_column: str | None = None,
    normal_class: str | None = None,
    splits: Path | str | None = None,
    description: str = "",
    device: str = "auto",
    workers: int | None = None,
    encoder: str | None = None,
    mpp: float | None = None,
    patch_size: int | None = None,
    input_size: int | None = None,
    progress: ProgressCallback | None = None,
) -> Run:
    """Cross-validate a method and train it on the whole cohort, as `tpmil train` does.

    Calling it again resumes the run in `out`. `progress` is called in place of printing.
    """
    check_option("method", method, METHODS)
    for name, value, least in ("folds", folds, 2), ("epochs", epochs, 1), ("seed", seed, 0):
        if value is not None and value < least:
            raise BadOption(f"The {name} must be {least} or more, not {value}.")
    chosen, recipe = choose_device(device), given_recipe(encoder, mpp, patch_size, input_size)
    settings = replace(METHODS[method], epochs=epochs or METHODS[method].epochs)
    sheet, out = read_sheet(Path(labels), label_column), Path(out)
    with (
        progress_bar(progress, logged_stage="Training") as report,
        output_folder(out),
        scratch_folder(out) as scratch,
    ):
        cohort = gather_cohort(Path(features), sheet, normal_class, recipe, report, scratch)
        say(report, *(f"Note: {note}" for note in cohort.notes))
        if splits:
            parts, notes = read_splits(Path(splits), cohort.rows, seed)
        else:
            parts, notes = make_splits(cohort.rows, folds, seed), []
        say(report, *(f"Note: {note}" for note in notes))
        plan = RunPlan(
            out, cohort, tuple(parts), settings, seed, description, (*cohort.notes, *notes)
        )
        workers = workers or (workers_for(len(parts), core_count()) if chosen.type == "cpu" else 1)
        say(report, open_run_folder(plan), *_describe_plan(plan))
        metrics = train_run(plan, str(chosen), workers, report)
        say(report, *_describe_results(metrics), *describe_maps(metrics))
        say(report, f"The run is in {out}. Use it as the model.")
    return load_model(out)


def _describe_plan(plan: RunPlan) -> Iterator[str]:
    for label, rows in plan.cohort.rows.groupby("label"):
        patients = counted(rows.case_id.nunique(), "patient")
        yield f"{label}: {counted(len(rows), 'slide')}, {patients}"
    if plan.cohort.rows.case_id.nunique() < FEW_PATIENTS:
        yield f"Note: {TOO_FEW}"
    for name in plan.cohort.classes:
        if plan.cohort.normal_class is None and name_key(name) in ("normal", "benign"):
            yield f"Note: “{name}” is trained as a tumour subtype. See --normal-class."
    if gaps := plan.cohort.recipe.gaps:
        yield (
            f"Note: The feature files do not record their {', '.join(gaps)}, so the model will "
            "take feature files but not slides. See --encoder, --mpp, --patch-size, --input-size."
        )
    folds, epochs = counted(len(plan.splits), "fold"), counted(plan.method.epochs, "epoch")
    yield f"{METHOD_TITLES[plan.method.name]}: {folds} of {epochs}, then the whole cohort."


def _describe_results(metrics: dict[str, Any]) -> Iterator[str]:
    yield f"\n{'Fold':<6}{'AUC':<8}Best epoch"
    for fold, auc in enumerate(metrics["auc"]["folds"]):
        yield f"{fold:<6}{figure(auc):<8}{metrics['best_epochs'][fold]}"
    yield from summary_lines(metrics)
