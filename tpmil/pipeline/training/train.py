"""From feature files and a label sheet to a cross-validated run."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from tpmil.cohort.classes import ClassChoice
from tpmil.cohort.cohort import gather_cohort
from tpmil.cohort.sheets import read_sheet
from tpmil.cohort.split_files import split_files
from tpmil.evaluation.maps import describe_maps
from tpmil.evaluation.sites import describe_sites, site_caution
from tpmil.evaluation.summary import figure, outline_lines, summary_lines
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
from tpmil.pipeline.training.preview import cautions, count_by, design_run
from tpmil.pipeline.training.regions import RunRegions, are_exhaustive, keep_regions, region_notes
from tpmil.progress import ProgressCallback, say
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

    An option that is None is that of the run that this is `like`, or else the command's default.
    Calling it again resumes the run in `out`. `progress` is called in place of printing.
    With `annotations` and no `labels`, the regions alone teach a model that gives no verdict.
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
    if earlier:
        options = replace(options, normal_class=earlier.normal_class(options, sheet))
    with (
        progress_bar(progress, logged_stage="Training") as report,
        output_folder(folder),
        scratch_folder(folder) as scratch,
    ):
        regions = RunRegions(options, earlier.regions if earlier else None)
        cohort = gather_cohort(
            options.features, sheet, options.normal_class, options.recipe, report, scratch, regions
        )
        cohort = replace(cohort, notes=(*cohort.notes, *region_notes(cohort, options.settings)))
        cohort = earlier.matched(cohort) if earlier else cohort
        say(report, *(f"Note: {note}" for note in cohort.notes))
        design = design_run(cohort.rows, cohort.sites, cohort.groups, options, earlier)
        parts, notes = design.splits, design.notes
        alone, held_out = design.site_alone, design.sites_held_out
        warning = "" if held_out else site_caution(alone, held_out)
        say(report, *(f"Note: {note}" for note in notes))
        sources += split_files(options.splits) if options.splits and design.from_files else ()
        record = provenance(
            command_line("train", given), asdict(options), [*sources, *regions.files]
        )
        plan = RunPlan(
            folder,
            cohort,
            parts,
            options.settings,
            options.seed,
            options.description,
            (*cohort.notes, *notes, *filter(None, [warning])),
            options.group_by,
            record | {"device": str(chosen)},
            are_exhaustive(cohort, options),
        )
        workers = workers or _default_workers(len(parts), chosen)
        say(report, open_run_folder(plan), *_describe_plan(plan), warning and f"Warning: {warning}")
        keep_regions(cohort, folder)
        metrics = _train_with_fallback(plan, str(chosen), workers, report)
        say(report, *_describe_results(metrics), *describe_maps(metrics), *outline_lines(metrics))
        say(
            report, *describe_sites(metrics), site_caution(alone, held_out, metrics["auc"]["folds"])
        )
        run = load_model(folder)
        if not (folder / REPORT).exists():
            write_run_report(folder, run)
        say(report, f"\nThe run is in {out}, with its {REPORT}. Use the folder as the model.")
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
    work = folds if plan.method.name == "mean" else f"{folds} of up to {epochs}"
    yield f"{METHOD_TITLES[plan.method.name]}: {work}, then the whole cohort."


def _describe_results(metrics: dict[str, Any]) -> Iterator[str]:
    step = "penalty step" if metrics["method"] == "mean" else "epoch"
    yield f"\n{'Fold':<6}{'AUC':<8}Best {step}"
    for fold, auc in enumerate(metrics["auc"]["folds"]):
        yield f"{fold:<6}{figure(auc):<8}{metrics['best_epochs'][fold]}"
    yield from summary_lines(metrics)
