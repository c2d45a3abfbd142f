"""A whole run: every fold, then the model that learns from the whole cohort."""

import json
import math
import shutil
import statistics
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from tpmil.analysis.scoring import Analysis, analyse_bag
from tpmil.cohort.members import FeatureReader, LabelledSlide
from tpmil.evaluation.maps import judge_map, map_metrics
from tpmil.evaluation.metrics import fold_metrics
from tpmil.features.files import read_bag
from tpmil.files import write_json
from tpmil.model.checkpoint import write_checkpoint
from tpmil.model.model import Description, Model
from tpmil.model.run import FINAL_MODEL, HISTORY, METRICS, PREDICTIONS, ROLES, fold_path
from tpmil.progress import Progress, ProgressCallback, ignore_progress, subtask
from tpmil.tables import read_table, write_table
from tpmil.training.loop import Epoch, TrainingConfig, best_epoch, fit
from tpmil.training.parallel import Task, run_tasks
from tpmil.training.plan import UNFINISHED, RunPlan, open_run_folder
from tpmil.training.reference import make_reference

_MAPS = "maps.csv"
_FINAL_STATE = Path(UNFINISHED, "final_state.pt")


def train_run(
    plan: RunPlan,
    device: str = "cpu",
    workers: int = 1,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Any]:
    """Carry out whatever is left to do of a plan, and return its metrics."""
    open_run_folder(plan)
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
    return json.loads((plan.out / METRICS).read_bytes())


def cross_validate(
    plan: RunPlan, device: str, workers: int, progress: ProgressCallback, also: Sequence[Task] = ()
) -> dict[str, Any]:
    """Train and test the folds that are not yet done, and write the run's tables.

    `also` is work for the workers that the last folds leave idle.
    """
    folds = range(len(plan.splits))
    write_table(_roles(plan), plan.out / ROLES)
    due = [fold for fold in folds if not fold_path(plan.out, fold).exists()]
    tasks: list[Task] = [partial(_train_fold, plan, fold, device) for fold in due]
    tasks += also if len(tasks) > workers > 1 else ()
    start = Progress("", len(folds) - len(due), len(folds))
    run_tasks(tasks, workers, subtask(progress, start, len(due)))
    history, predictions, maps = (
        pd.concat((read_table(_part(plan, fold, name)) for fold in folds), ignore_index=True)
        for name in (HISTORY, PREDICTIONS, _MAPS)
    )
    metrics = fold_metrics(predictions, plan.cohort.classes) | {
        "method": plan.method.name,
        "maps": map_metrics(maps.drop_duplicates("slide_id")),
        "best_epochs": _best_epochs(plan),
        "final_epochs": _final_config(plan, device).method.epochs,
    }
    write_table(history, plan.out / HISTORY)
    write_table(predictions, plan.out / PREDICTIONS)
    write_json(metrics, plan.out / METRICS)
    return metrics


def _train_fold(plan: RunPlan, fold: int, device: str, progress: ProgressCallback) -> None:
    cohort, split = plan.cohort, plan.splits[fold]
    train, val = cohort.select(split.train), cohort.select(split.val)
    config = TrainingConfig(cohort, train, val, plan.method, (plan.seed, fold), device)
    state = _part(plan, fold, "state.pt")
    model, history = _train_model(plan, config, state, progress)
    curves = pd.DataFrame({"fold": fold, **asdict(point)} for point in history)
    write_table(curves.assign(best=curves.epoch == best_epoch(history)), _part(plan, fold, HISTORY))
    tested, maps = [], []
    for member in cohort.select(split.test):
        # From the slide's own file, so that this is the answer that the app will give.
        analysis = analyse_bag(read_bag(member.path), model)
        tested.append(_prediction(member, analysis, fold))
        maps.append({"slide_id": member.slide_id, **judge_map(analysis, member.label)})
    write_table(pd.DataFrame(tested), _part(plan, fold, PREDICTIONS))
    write_table(pd.DataFrame(maps), _part(plan, fold, _MAPS))
    write_checkpoint(model, fold_path(plan.out, fold))
    state.unlink()


def _best_epochs(plan: RunPlan) -> list[int]:
    """Each fold's, or 1 for a fold that is not finished."""
    paths = (_part(plan, fold, HISTORY) for fold in range(len(plan.splits)))
    return [int(read_table(p).query("best").epoch.item()) if p.exists() else 1 for p in paths]


def _final_config(plan: RunPlan, device: str) -> TrainingConfig:
    method = replace(plan.method, epochs=math.ceil(statistics.median(_best_epochs(plan))))
    seed = plan.seed, len(plan.splits)
    return TrainingConfig(plan.cohort, plan.cohort.members, (), method, seed, device)


def _begin_final(plan: RunPlan, device: str, progress: ProgressCallback) -> None:
    """Train the final model for the epochs that it needs whatever the remaining folds find."""
    fit(_final_config(plan, device), FeatureReader(), plan.out / _FINAL_STATE, progress)


def _train_final(
    plan: RunPlan, metrics: dict[str, Any], device: str, progress: ProgressCallback
) -> None:
    model, _ = _train_model(plan, _final_config(plan, device), plan.out / _FINAL_STATE, progress)
    auc, accuracy = metrics["auc"]["mean"], metrics["accuracy"]["mean"]
    description = replace(model.description, auc=auc, accuracy=accuracy)
    write_checkpoint(replace(model, description=description), plan.out / FINAL_MODEL)


def _train_model(
    plan: RunPlan, config: TrainingConfig, state: Path, progress: ProgressCallback
) -> tuple[Model, tuple[Epoch, ...]]:
    cohort, read, seen = plan.cohort, FeatureReader(), config.train + config.val
    result = fit(config, read, state, progress)
    patients = len({member.case_id for member in seen})
    model = Model(
        result.network,
        cohort.classes,
        plan.method.name,
        cohort.recipe,
        cohort.normal_class,
        make_reference(result.network, seen, read, config.seed),
        Description(plan.description, len(seen), patients, synthetic=cohort.synthetic),
    )
    return model, result.history


def _prediction(member: LabelledSlide, analysis: Analysis, fold: int) -> dict[str, Any]:
    probabilities = zip(analysis.classes, analysis.probabilities.tolist(), strict=True)
    return {
        "slide_id": member.slide_id,
        "case_id": member.case_id,
        "fold": fold,
        "label": member.label,
        "prediction": analysis.likeliest,
        **{f"p_{name}": probability for name, probability in probabilities},
        "status": analysis.status,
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


def _part(plan: RunPlan, fold: int, name: str) -> Path:
    return plan.out / UNFINISHED / f"fold_{fold}_{name}"
