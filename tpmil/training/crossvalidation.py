"""A whole run: every fold, then the model that learns from the whole cohort."""

import math
import shutil
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tpmil.analysis.scoring import Analysis, analyse_bag, calibrated
from tpmil.cohort.members import FeatureReader, LabelledSlide, marks_among, samples_among
from tpmil.evaluation.calibration import fit_calibration
from tpmil.evaluation.maps import map_areas, map_metrics
from tpmil.evaluation.metrics import fold_metrics
from tpmil.evaluation.outlines import outline_metrics
from tpmil.evaluation.patients import write_patients
from tpmil.evaluation.results import read_metrics
from tpmil.evaluation.sites import site_metrics
from tpmil.files import write_json
from tpmil.model.calibration import LIST_SEPARATOR
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.model.model import Description, Model
from tpmil.model.run import FINAL_MODEL, HISTORY, METRICS, PREDICTIONS, ROLES, fold_path
from tpmil.progress import Progress, ProgressCallback, subtask
from tpmil.tables import read_table, write_table
from tpmil.training.held_out_maps import outlined, read_maps, write_maps
from tpmil.training.loop import Epoch, EpochCallback, Fit, TrainingConfig, best_epoch, fit
from tpmil.training.mean import fit_mean
from tpmil.training.parallel import Task, run_tasks
from tpmil.training.plan import UNFINISHED, RunPlan
from tpmil.training.reference import make_reference

_MAPS, _UNCALIBRATED = "maps.bin", "uncalibrated.safetensors"
_FINAL_STATE = Path(UNFINISHED, "final_state.pt")


def train_run(
    plan: RunPlan, device: str, workers: int, progress: ProgressCallback
) -> dict[str, Any]:
    """Carry out whatever is left to do of a plan whose folder is open, and return its metrics."""
    # The final model is written last, so a folder that has it is complete.
    if not (plan.out / FINAL_MODEL).exists():
        folds, also = len(plan.splits), [partial(_begin_final, plan, device)]
        of_folds = subtask(progress, Progress("Training", 0, folds + 1), folds)
        metrics = cross_validate(plan, device, workers, of_folds, also)
        of_final = subtask(progress, Progress("Training", folds, folds + 1))
        run_tasks([partial(_train_final, plan, metrics, device)], 1, of_final)
    shutil.rmtree(plan.out / UNFINISHED, ignore_errors=True)
    for leftover in plan.out.glob(".*.part"):
        leftover.unlink()
    return read_metrics(plan.out)


def cross_validate(
    plan: RunPlan, device: str, workers: int, progress: ProgressCallback, also: Sequence[Task] = ()
) -> dict[str, Any]:
    """Train and test the folds that are not yet done, calibrate all, and write the run's tables.

    `also` is work for the workers that the last folds leave idle.
    """
    folds = range(len(plan.splits))
    write_table(_roles(plan), plan.out / ROLES)
    due = [fold for fold in folds if not _is_finished(plan, fold)]
    tasks: list[Task] = [partial(_train_fold, plan, fold, device) for fold in due]
    tasks += also if len(tasks) > workers > 1 else ()
    start = Progress("", len(folds) - len(due), len(folds))
    run_tasks(tasks, workers, subtask(progress, start, len(due)))
    history, answers = _parts(plan, HISTORY), _parts(plan, PREDICTIONS)
    predictions = pd.concat((_calibrate_fold(plan, k, answers) for k in folds), ignore_index=True)
    maps = predictions[["slide_id", "fold", "prediction"]].merge(answers)
    classes, normal_class = plan.cohort.classes, plan.cohort.normal_class
    metrics = fold_metrics(predictions, classes, normal_class) | {
        "method": plan.method.name,
        "maps": map_metrics(maps.drop_duplicates("slide_id")),
        "best_epochs": _best_epochs(plan),
        "final_epochs": _final_config(plan, device).method.epochs,
        **site_metrics(predictions, plan.cohort.sites, classes),
    }
    if plan.has_outlines:
        held_out = (each for fold in folds for each in read_maps(_part(plan, fold, _MAPS), fold))
        metrics |= outline_metrics(held_out, plan.cohort.prototypes, plan.exhaustive)
    write_table(history, plan.out / HISTORY)
    write_table(predictions, plan.out / PREDICTIONS)
    write_patients(predictions, classes, normal_class, plan.out)
    write_json(metrics, plan.out / METRICS)
    return metrics


def learning_curves(out: Path) -> pd.DataFrame:
    """The epochs that the folds of an unfinished run have done so far, as rows of history.csv."""
    curves = []
    for path in sorted((out / UNFINISHED).glob(f"*_{HISTORY}")):
        with suppress(OSError):  # The run has finished meanwhile.
            curves.append(read_table(path))
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()


def _train_fold(plan: RunPlan, fold: int, device: str, progress: ProgressCallback) -> None:
    cohort, split = plan.cohort, plan.splits[fold]
    train, val = cohort.select(split.train), cohort.select(split.val)
    config = TrainingConfig(cohort, train, val, plan.method, (plan.seed, fold), device)
    state = _part(plan, fold, "state.pt")
    on_epoch = partial(_write_history, plan, fold)
    model, history = _train_model(plan, config, state, progress, on_epoch)
    on_epoch(history)  # The baseline reports no epochs, nor does a resumed fold that has none left.
    answers, maps = [], []
    # Fixed splits may leave slides that no fold tests. Those that validate serve to calibrate.
    untested = set(split.val).difference(*(each.test for each in plan.splits))
    for member in cohort.select([*split.test, *sorted(untested)]):
        progress(Progress("Testing", 1, 1))
        # From the slide's own file, so that this is the answer that the app will give.
        analysis = analyse_bag(member.bag(), model)
        answers.append(_answer(member, analysis, fold))
        if member.slide_id in split.test and (scored := outlined(plan, member, analysis)):
            maps.append(scored)
    if plan.has_outlines:
        write_maps(maps, _part(plan, fold, _MAPS))
    write_table(pd.DataFrame(answers), _part(plan, fold, PREDICTIONS))
    write_checkpoint(model, _part(plan, fold, _UNCALIBRATED))
    state.unlink(missing_ok=True)


def _write_history(plan: RunPlan, fold: int, history: Sequence[Epoch]) -> None:
    curves = pd.DataFrame({"fold": fold, **asdict(point)} for point in history)
    write_table(curves.assign(best=curves.epoch == best_epoch(history)), _part(plan, fold, HISTORY))


def _calibrate_fold(plan: RunPlan, fold: int, answers: pd.DataFrame) -> pd.DataFrame:
    """Write a fold's model, calibrated on other patients' answers, and return its predictions."""
    model, test = read_checkpoint(_part(plan, fold, _UNCALIBRATED)), plan.splits[fold].test
    tested = answers[(answers.fold == fold) & answers.slide_id.isin(test)]
    others = answers[~answers.case_id.isin(tested.case_id)].drop_duplicates("slide_id")
    model = replace(model, calibration=fit_calibration(others, model.classes))
    write_checkpoint(model, fold_path(plan.out, fold))
    return pd.DataFrame(_prediction(answer, model) for answer in tested.to_dict("records"))


def _prediction(answer: dict[str, Any], model: Model) -> dict[str, Any]:
    """A row of predictions.csv, from the network's uncalibrated answer."""
    columns = [f"p_{name}" for name in model.classes]
    raw = np.array([answer[column] for column in columns], np.float32)
    probabilities, not_ruled_out = calibrated(raw, model, answer["status"] == "unfamiliar")
    return {
        **{name: answer[name] for name in ("slide_id", "case_id", "fold", "label")},
        "prediction": model.classes[int(probabilities.argmax())],
        **dict(zip(columns, probabilities.tolist(), strict=True)),
        "status": answer["status"],
        "not_ruled_out": LIST_SEPARATOR.join(not_ruled_out),
    }


def _best_epochs(plan: RunPlan) -> list[int]:
    """Each fold's, or 1 for a fold that is not finished."""
    return [
        int(read_table(_part(plan, fold, HISTORY)).query("best").epoch.item())
        if _is_finished(plan, fold)
        else 1
        for fold in range(len(plan.splits))
    ]


def _final_config(plan: RunPlan, device: str) -> TrainingConfig:
    method = replace(plan.method, epochs=math.ceil(statistics.median(_best_epochs(plan))))
    seed = plan.seed, len(plan.splits)
    return TrainingConfig(plan.cohort, plan.cohort.members, (), method, seed, device)


def _begin_final(plan: RunPlan, device: str, progress: ProgressCallback) -> None:
    """Train the final model for the epochs that it needs whatever the remaining folds find."""
    _fit(_final_config(plan, device), FeatureReader(), plan.out / _FINAL_STATE, progress)


def _train_final(
    plan: RunPlan, metrics: dict[str, Any], device: str, progress: ProgressCallback
) -> None:
    model, _ = _train_model(plan, _final_config(plan, device), plan.out / _FINAL_STATE, progress)
    answers = _parts(plan, PREDICTIONS).drop_duplicates("slide_id")
    calibration = fit_calibration(answers, model.classes)
    description = _described(model.description, metrics)
    model = replace(model, description=description, calibration=calibration)
    write_checkpoint(model, plan.out / FINAL_MODEL)


def _train_model(
    plan: RunPlan,
    config: TrainingConfig,
    state: Path,
    progress: ProgressCallback,
    on_epoch: EpochCallback | None = None,
) -> tuple[Model, tuple[Epoch, ...]]:
    cohort, read, seen = plan.cohort, FeatureReader(), config.train + config.val
    result = _fit(config, read, state, progress, on_epoch)
    patients = len({member.case_id for member in seen})
    about = Description(plan.description, len(seen), patients, synthetic=cohort.synthetic)
    sample, sampled_slides = samples_among(seen)
    if plan.method.learns_marks:
        patches, slides = marks_among(config.train)
        about = replace(about, marked_patches=patches, marked_slides=slides)
    model = Model(
        result.network,
        cohort.classes,
        plan.method.name,
        cohort.recipe,
        cohort.normal_class,
        make_reference(result.network, seen, read, config.seed),
        replace(about, sample=sample, sampled_slides=sampled_slides),
    )
    return model, result.history


def _fit(
    config: TrainingConfig,
    read: FeatureReader,
    state: Path,
    progress: ProgressCallback,
    on_epoch: EpochCallback | None = None,
) -> Fit:
    if config.method.name == "mean":
        return fit_mean(config, progress)
    return fit(config, read, state, progress, on_epoch)


def _described(description: Description, metrics: dict[str, Any]) -> Description:
    scores = metrics["by_slide"]
    return replace(
        description,
        auc=metrics["auc"]["mean"],
        accuracy=scores["accuracy"]["value"],
        balanced_accuracy=scores["balanced_accuracy"]["value"],
        sensitivities=tuple(each["value"] for each in scores["sensitivity"].values()),
        predictive_values=tuple(each["value"] for each in scores["predictive_value"].values()),
        commonest=scores["commonest"]["class"],
        commonest_share=scores["commonest"]["accuracy"],
    )


def _answer(member: LabelledSlide, analysis: Analysis, fold: int) -> dict[str, Any]:
    probabilities = zip(analysis.classes, analysis.probabilities.tolist(), strict=True)
    return {
        "slide_id": member.slide_id,
        "case_id": member.case_id,
        "fold": fold,
        "label": member.label,
        **{f"p_{name}": probability for name, probability in probabilities},
        "status": analysis.status,
        **map_areas(analysis),
    }


def _roles(plan: RunPlan) -> pd.DataFrame:
    """One row per slide and fold. A slide that the fold does not use is `unused` in it.

    The patients' other slides are listed too, so that the run knows them without the sheet.
    """
    others = pd.DataFrame(plan.cohort.other_slides.items(), columns=["slide_id", "case_id"])
    rows, tables = pd.concat([plan.cohort.rows, others.assign(label="")]), []
    for fold, split in enumerate(plan.splits):
        role_of = {slide: role for role, slides in asdict(split).items() for slide in slides}
        tables.append(
            rows.assign(fold=fold, role=[role_of.get(s, "unused") for s in rows.slide_id])
        )
    return pd.concat(tables)


def _is_finished(plan: RunPlan, fold: int) -> bool:
    return _part(plan, fold, _UNCALIBRATED).exists()


def _parts(plan: RunPlan, name: str) -> pd.DataFrame:
    paths = (_part(plan, fold, name) for fold in range(len(plan.splits)))
    return pd.concat(map(read_table, paths), ignore_index=True)


def _part(plan: RunPlan, fold: int, name: str) -> Path:
    return plan.out / UNFINISHED / f"fold_{fold}_{name}"
