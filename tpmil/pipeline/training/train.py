"""From feature files and a label sheet to a cross-validated run."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from tpmil.cohort.classes import ClassChoice
from tpmil.cohort.cohort import gather_cohort
from tpmil.cohort.sheets import read_sheet
from tpmil.evaluation.maps import describe_maps
from tpmil.evaluation.sites import describe_sites, site_caution
from tpmil.evaluation.summary import aligned, figure, outline_lines, summary_lines
from tpmil.export.run_report import REPORT, write_run_report
from tpmil.features.devices import choose_device, core_count, is_out_of_memory
from tpmil.files import output_folder
from tpmil.model.model import METHOD_TITLES
from tpmil.model.run import ROLES, SETTINGS, Run, load_model
from tpmil.phrases import counted
from tpmil.pipeline.batch import Paths
from tpmil.pipeline.provenance import command_line, provenance
from tpmil.pipeline.teach import teach_from_files
from tpmil.pipeline.training.like import EarlierRun
from tpmil.pipeline.training.options import TrainOptions, tidied
from tpmil.pipeline.training.preview import Design, cautions, count_by, design_run
from tpmil.pipeline.training.regions import RunRegions, are_exhaustive, keep_regions, region_notes
from tpmil.progress import ProgressCallback, say, say_notes
from tpmil.progress_bar import progress_bar
from tpmil.training.crossvalidation import train_run
from tpmil.training.parallel import workers_for
from tpmil.training.plan import RunPlan, open_run_folder, scratch_folder

_GPU_WORKERS = 5  # Each holds about a gigabyte of the GPU's memory.


def train(
    features: Path | str | None = None,
    labels: Paths | None = None,
    out: Path | str | None = None,
    *,
    like: Run | Path | str | None = None,
    method: str | None = None,
    folds: int | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    label_column: str | None = None,
    classes: ClassChoice | None = None,
    group_by: str | None = None,
    normal_class: str | None = None,
    splits: Path | str | None = None,
    annotations: Path | str | None = None,
    region_classes: ClassChoice | None = None,
    unmarked: str | None = None,
    description: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    encoder: str | None = None,
    mpp: float | None = None,
    patch_size: int | None = None,
    input_size: int | None = None,
    progress: ProgressCallback | None = None,
) -> Run:
    """Cross-validate a method and train it on the whole cohort, as `tpmil train` does.

    `features` is a folder of feature files. `labels` is a sheet's path, or the paths of a table of
    patients and a table of slides. `out` is the run's folder, and the same call again resumes it.

    The other arguments are the options of `tpmil train --help`. `group_by="site"` holds hospitals
    out, `method="mean"` is the baseline, and `like=run` repeats a run with whatever is not given.
    With `annotations` and no `labels`, the regions alone teach a model that gives no prediction.
    `progress` is called in place of printing.

    Returns the model, with its `metrics` and its out-of-fold `predictions`.
    """
    given = tidied(locals())
    if annotations and not (labels or like):
        return teach_from_files(given, progress)
    earlier = EarlierRun.read(given) if like else None
    options = TrainOptions.of(earlier.inherited() | given if earlier else given)
    chosen, folder = choose_device(options.device), options.out
    sheet = earlier and earlier.sheet(options)
    sources = [earlier.path / SETTINGS, earlier.path / ROLES] if earlier else []
    if not sheet:
        sheet = read_sheet(options.labels, options.label_column, options.classes, options.group_by)
        sources += options.labels
    normal_class = earlier.normal_class(options, sheet) if earlier else options.normal_class
    options = replace(options, normal_class=normal_class)
    with (
        progress_bar(progress, logged_stage="Training") as report,
        output_folder(folder),
        scratch_folder(folder) as scratch,
    ):
        regions = RunRegions(options, earlier.regions if earlier else None)
        cohort = gather_cohort(
            options.features, sheet, normal_class, options.recipe, report, scratch, regions
        )
        cohort = replace(cohort, notes=(*cohort.notes, *region_notes(cohort, options.settings)))
        cohort = earlier.matched(cohort) if earlier else cohort
        say_notes(report, *cohort.notes)

        design = design_run(cohort.rows, cohort.sites, cohort.groups, options, earlier)
        say_notes(report, *design.notes)
        warning = "" if design.sites_held_out else site_caution(design.site_alone, False)
        sources += [*design.files, *regions.files]
        record = provenance(command_line("train", given), asdict(options), sources)
        plan = RunPlan(
            folder,
            cohort,
            design.splits,
            options.settings,
            options.seed,
            options.description,
            (*cohort.notes, *design.notes, *filter(None, [warning])),
            options.group_by,
            record | {"device": str(chosen)},
            are_exhaustive(cohort, options),
        )
        say(report, open_run_folder(plan), *_describe_plan(plan), warning and f"Warning: {warning}")
        keep_regions(cohort, folder)

        workers = workers or _default_workers(len(plan.splits), chosen)
        metrics = _train_with_fallback(plan, str(chosen), workers, report)
        say(report, *_describe_results(metrics, design))
        run = load_model(folder)
        if not (folder / REPORT).exists():
            write_run_report(folder, run)
        say(report, f"\nThe model is the folder {out}. Its report is {folder / REPORT}.")
    return run


def _default_workers(folds: int, device: torch.device) -> int:
    """One process cannot keep a GPU busy with such small steps, so the folds share it."""
    if device.type == "cpu":
        return workers_for(folds, core_count())
    return min(folds, core_count(), _GPU_WORKERS) if device.type == "cuda" else 1


def _train_with_fallback(
    plan: RunPlan, device: str, workers: int, progress: ProgressCallback
) -> dict[str, Any]:
    """If the GPU runs out of memory, go on with one fold at a time, and then on the CPU."""
    try:
        return train_run(plan, device, workers, progress)
    except RuntimeError as error:
        if device == "cpu" or not is_out_of_memory(error):
            raise
    if workers > 1:
        say(progress, "The GPU ran out of memory, so training goes on with one fold at a time.")
        return _train_with_fallback(plan, device, 1, progress)
    say(progress, "The GPU ran out of memory, so training goes on with the CPU.")
    open_run_folder(replace(plan, provenance={**plan.provenance, "device": "cpu"}))  # Records it.
    return train_run(plan, "cpu", workers_for(len(plan.splits), core_count()), progress)


def _describe_plan(plan: RunPlan) -> Iterator[str]:
    cohort = plan.cohort
    for label, slides, patients in count_by(cohort.rows, "label").itertuples():
        yield f"{label}: {counted(slides, 'slide')}, {counted(patients, 'patient')}"
    for text, hint in cautions(cohort.rows, cohort.normal_class, cohort.recipe).items():
        yield f"Note: {text} {hint}".rstrip()
    folds, epochs = counted(len(plan.splits), "fold"), counted(plan.method.epochs, "epoch")
    work = folds if plan.method.name == "mean" else f"{folds} of up to {epochs} each"
    yield f"Method: {METHOD_TITLES[plan.method.name]}, in {work}, and then on the whole cohort."


def _describe_results(metrics: dict[str, Any], design: Design) -> Iterator[str]:
    aucs, best = metrics["auc"]["folds"], metrics["best_epochs"]
    step = "Best penalty step" if metrics["method"] == "mean" else "Best epoch"
    folds = [[str(fold), figure(auc), str(best[fold])] for fold, auc in enumerate(aucs)]
    yield "\n" + aligned([["Fold", "AUC", step], *folds])
    for describe in summary_lines, describe_maps, outline_lines, describe_sites:
        yield from describe(metrics)
    yield site_caution(design.site_alone, design.sites_held_out, aucs)
