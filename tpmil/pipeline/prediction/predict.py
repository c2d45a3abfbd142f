"""From slides or feature files to predictions.csv and a folder of results for each."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from tpmil.analysis.finer_map import OVERLAPS
from tpmil.analysis.outcome import Outcome
from tpmil.analysis.scoring import UNCALIBRATED, UNCHECKED
from tpmil.cohort.classes import ClassChoice, classes_text
from tpmil.cohort.records import SlideRecord, make_records
from tpmil.cohort.sheets import read_sheet
from tpmil.errors import BadOption, TPMILError, check_option
from tpmil.evaluation.outlines import UNMARKED_CHOICES
from tpmil.evaluation.patients import check_patients_file, write_patients
from tpmil.export.run_report import REPORT, is_validation_report
from tpmil.features.files import find_feature_files, list_feature_files
from tpmil.files import demo_model_path, output_folder
from tpmil.model.calibration import LIST_SEPARATOR
from tpmil.model.model import Model
from tpmil.model.run import METRICS, PATIENTS, PREDICTIONS, SETTINGS, Run, load_model
from tpmil.names import barcode_patient
from tpmil.phrases import counted
from tpmil.pipeline.annotations import annotations_of
from tpmil.pipeline.batch import Paths, absolute_paths, run_batch, table_row
from tpmil.pipeline.cache_space import space_note
from tpmil.pipeline.prediction.job import EXPORTS, PATCHES, RESULTS, PredictJob
from tpmil.pipeline.prediction.outlines import score_outlines
from tpmil.pipeline.prediction.validation import (
    check_labels,
    check_samples,
    score_labels,
    write_validation,
)
from tpmil.pipeline.provenance import command_line, provenance
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.pipeline.slide.task import SlideTask, plan_tasks
from tpmil.progress import ProgressCallback, say, say_notes
from tpmil.progress_bar import progress_bar
from tpmil.render.map_words import map_words
from tpmil.render.methods_paragraph import training_overlap
from tpmil.slides.finding import find_slides, slide_id
from tpmil.slides.readers.unsupported import UNSUPPORTED
from tpmil.store.reviews import latest_reviews
from tpmil.tables import read_table, write_table

_DEMO = "Using the demo model, which knows only synthetic slides. Choose another with --model."


def predict(
    inputs: Paths,
    out: Path | str,
    *,
    model: Run | Path | str | None = None,
    export: str | Iterable[str] = (),
    overlap: float = 0,
    labels: Paths | None = None,
    label_column: str | None = None,
    classes: ClassChoice | None = None,
    annotations: Path | str | None = None,
    region_classes: ClassChoice | None = None,
    unmarked: str = "auto",
    features: Path | str | None = None,
    weights: Path | str | None = None,
    slide_mpp: float | None = None,
    keep_ink: bool = False,
    precision: str = "auto",
    device: str = "auto",
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame:
    """Classify slides or feature files, and write their results to `out`, as `tpmil predict` does.

    `model` is a path, or what `train` returned. The other arguments are the options of
    `tpmil predict --help`. With `labels` or `annotations`, the model is also scored, in
    metrics.json and report.html. `progress` is called in place of printing.

    Returns the table of predictions.csv. A slide that fails has a row, and does not raise an error.
    """
    inputs, out, exports = absolute_paths(inputs), Path(out).absolute(), _exports(export, overlap)
    sheets = [] if labels is None else absolute_paths(labels)
    outlines = Path(annotations).absolute() if annotations else None
    folder = Path(features).absolute() if features else None
    options = EncoderOptions(device, precision, Path(weights).absolute() if weights else None)
    run = chosen_model(model)
    _check_folder(out, writes_report=bool(sheets or outlines))
    check_option("rule for unmarked patches", unmarked, UNMARKED_CHOICES)
    if classes and not sheets:
        raise BadOption("--classes chooses among the labels of a sheet. Give it with --labels.")
    if sheets and not run.model.gives_verdict:
        raise BadOption(f"{run.model.name} gives no prediction to check. Leave out --labels.")
    if not outlines and (region_classes or unmarked != "auto"):
        raise BadOption("--region-classes and --unmarked have no effect without --annotations.")
    sheet = read_sheet(sheets, label_column, classes) if sheets else None
    settings = {
        "out": out,
        "model": run.path,
        "labels": sheets,
        "label_column": label_column,
        "classes": classes_text(classes) if classes else None,
        "annotations": outlines,
        "region_classes": classes_text(region_classes) if region_classes else None,
        "unmarked": unmarked if outlines else None,
        "features": folder,
        "weights": options.weights,
        "slide_mpp": slide_mpp,
        "keep_ink": keep_ink,
        "precision": precision,
        "device": device,
    }
    files = find_feature_files(folder) if folder else None
    records = make_records(_find_inputs(inputs), files, sheet)
    notes = [_caveat(run.model)]
    if sheet:
        sheet = sheet.matched_to(record.name for record in records)
        records = check_labels(sheet, records, run.model.classes, notes)
    known = run.model.classes or run.model.prototypes
    found = annotations_of(records, outlines, known, run.model.normal_class, region_classes)
    notes += found.notes if outlines else []
    command, given = command_line("predict", settings, inputs), [*sheets, *found.files.values()]
    sources = {
        "inputs": [path.resolve() for path in inputs],
        "features": folder and folder.resolve(),
        "provenance": provenance(command, settings, given) if given else None,
    }
    tasks = plan_tasks(run, records, options, slide_mpp, keep_ink, found.regions)
    tasks = list(map(_with_features_only, tasks, records)) if folder else tasks
    check_samples(tasks, run.model)
    notes.append(_sample_note(tasks, records))
    # Reviews are kept on this machine, and not on a cluster's workers.
    reviews = latest_reviews(record.source for record in records if "report" in exports)
    drawn = found.regions if exports & {"report", "geojson"} else {}
    jobs = [
        PredictJob(task, out, exports, overlap, reviews.get(source), drawn.get(source, ()))
        for task, source in ((task, task.record.source) for task in tasks)
    ]
    with output_folder(out), progress_bar(progress) as report:
        say(report, _DEMO if model is None else "")
        say_notes(report, *notes)
        say(report, "" if scheduler else space_note([t for t in tasks if not t.outcome()]))
        outcomes = run_batch(jobs, out, scheduler, report)
        table = _table(records, outcomes, run.model.classes, bool(sheet))
        say(report, _keep_earlier(table, out))
        _write_predictions(table, run.model, out)
        metrics, lines = dict[str, Any](), list[str]()
        if sheet and any(record.label for record in records):
            metrics, lines = score_labels(table, run, tasks, sheet)
        if outlines:
            by_patch, remarks = score_outlines(tasks, outcomes, found, unmarked, out)
            metrics, lines = by_patch | metrics, lines + remarks
        if metrics:
            write_validation(metrics | sources, run, out)
        say(report, *lines, training_overlap(metrics), f"Results are in {out}.")
    return table


def chosen_model(model: Run | Path | str | None) -> Run:
    return model if isinstance(model, Run) else load_model(model or demo_model_path())


def _check_folder(out: Path, writes_report: bool) -> None:
    """Refuse a folder in which the results would replace something other than earlier results."""
    if (out / SETTINGS).exists():
        raise TPMILError(f"{out} is a training run, whose results would be lost. Choose another.")
    check_patients_file(out)
    if writes_report and (out / REPORT).exists() and not is_validation_report(out / REPORT):
        raise TPMILError(
            f"{out / REPORT} would be overwritten by results. Move it, or choose another folder."
        )


def _caveat(model: Model) -> str:
    return map_words(model.method).no_verdict or ("" if model.calibration else UNCALIBRATED)


def _exports(export: str | Iterable[str], overlap: float) -> frozenset[str]:
    names = export.split(",") if isinstance(export, str) else export
    exports = frozenset(name.strip().lower() for name in names) - {""}
    for name in sorted(exports):
        check_option("export", name, EXPORTS)
    if not overlap:
        return exports
    check_option("overlap", overlap, OVERLAPS)
    return exports | {"png"}


def _find_inputs(inputs: Sequence[Path]) -> list[Path]:
    """Files as given; from a folder its slides, and the feature files of slides that it lacks."""
    paths = [path for path in find_slides(inputs) if path in inputs or not _is_result(path)]
    slides = {slide_id(path) for path in paths if path.suffix.lower() not in UNSUPPORTED}
    for folder in filter(Path.is_dir, inputs):
        paths += [path for path in list_feature_files(folder) if path.stem not in slides]
    if not paths:
        raise TPMILError(f"There are no slides or feature files in {', '.join(map(str, inputs))}.")
    # A slide that cannot be read gives way to its feature file.
    readable = {slide_id(path) for path in paths if path.suffix.lower() not in UNSUPPORTED}
    unread = {
        p for p in paths if p.suffix.lower() in UNSUPPORTED and slide_id(p) in readable - slides
    }
    return [path for path in dict.fromkeys(paths) if path not in unread]


def _is_result(path: Path) -> bool:
    """An earlier run's pictures may lie below the slides, and would pass for slides."""
    return path.name in RESULTS and (path.parent / PATCHES).exists()


def _with_features_only(task: SlideTask, given: SlideRecord) -> SlideTask:
    """Whoever gives a folder of features expects no slide to be encoded from its beginning."""
    if given.features:
        return task
    return replace(task, refusal=f"The features folder has no file for {task.record.slide_id}.")


def _sample_note(tasks: list[SlideTask], given: list[SlideRecord]) -> str:
    count = sum(task.record != record for task, record in zip(tasks, given, strict=True))
    if not count:
        return ""
    return f"The features hold only a sample of {counted(count, 'slide')}. The rest is encoded now."


def _table(
    records: list[SlideRecord], outcomes: list[Outcome], classes: Sequence[str], labelled: bool
) -> pd.DataFrame:
    table = pd.DataFrame(map(table_row, records, outcomes))
    table.insert(2, "prediction", [outcome.prediction for outcome in outcomes])
    for place, name in enumerate(classes, 3):
        column = [outcome.probabilities.get(name, float("nan")) for outcome in outcomes]
        table.insert(place, f"p_{name}", column)
    shares = pd.DataFrame([outcome.shares for outcome in outcomes], table.index)
    table = table.join(shares.add_prefix("share_"))
    if labelled:  # As in training, a labelled slide with no known patient counts as its own.
        table["case_id"] = [r.case_id or (r.name if r.label else "") for r in records]
        table["label"] = [record.label for record in records]
    table["not_ruled_out"] = [LIST_SEPARATOR.join(outcome.not_ruled_out) for outcome in outcomes]
    return table


def _write_predictions(table: pd.DataFrame, model: Model, out: Path) -> None:
    """Write the tables by slide and by patient, and remove the earlier tables' scores."""
    write_table(table, out / PREDICTIONS)
    if not model.gives_verdict:  # There is nothing to combine.
        table = table.assign(case_id="")
    elif "case_id" not in table:  # Without a sheet, only a TCGA barcode names a slide's patient.
        table = table.assign(case_id=[barcode_patient(name) or "" for name in table.slide_id])
    caution = UNCHECKED if model.is_unchecked else ""
    write_patients(table, model.classes, model.normal_class, out, caution)
    (out / METRICS).unlink(missing_ok=True)
    if is_validation_report(out / REPORT):
        (out / REPORT).unlink()


def _keep_earlier(table: pd.DataFrame, out: Path) -> str:
    """Copy the last run's tables aside if slides fail now, and it scored some that this lacks."""
    last, kept = _scored(out / PREDICTIONS), _scored(_earlier(out / PREDICTIONS))
    failed = table.status == "failed"
    if not failed.any() or last <= set(table.slide_id[~failed]):
        return ""
    if len(kept) > len(last):
        return "The fuller table of an earlier run is still kept as predictions-earlier.csv."
    with suppress(OSError):
        for path in (out / name for name in (PREDICTIONS, PATIENTS, METRICS, REPORT)):
            is_result = is_validation_report if path.name == REPORT else Path.exists
            if is_result(_earlier(path)):  # It describes the table that is replaced.
                _earlier(path).unlink()
            if is_result(path) and not _earlier(path).exists():
                shutil.copy(path, _earlier(path))
        return "The last run's files are kept, with its table as predictions-earlier.csv."
    return ""


def _earlier(path: Path) -> Path:
    return path.with_stem(f"{path.stem}-earlier")


def _scored(predictions: Path) -> set[str]:
    with suppress(OSError, ValueError, AttributeError):
        table = read_table(predictions)
        return set(table.slide_id[table.status != "failed"])
    return set()
