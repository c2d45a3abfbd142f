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

from tpmil.analysis.result import analyse_bag
from tpmil.features.files import read_bag
from tpmil.files import write_json
from tpmil.model.checkpoint import write_checkpoint
from tpmil.model.model import Description, Model
from tpmil.model.run import FINAL_MODEL, ROLES, fold_path
from tpmil.tables import read_table, write_table
from tpmil.training.cohort import FeatureCache, Member
from tpmil.training.folder import HISTORY, METRICS, PREDICTIONS, UNFINISHED, Plan, claim
from tpmil.training.loop import Epoch, Lesson, best_epoch, fit
from tpmil.training.metrics import fold_metrics
from tpmil.training.reference import make_reference
from tpmil.training.workers import Report, Task, run_tasks

_FINAL_STATE = Path(UNFINISHED, "final_state.pt")


def train_run(
    plan: Plan, device: str = "cpu", workers: int = 1, report: Report = lambda share: None
) -> dict[str, Any]:
    """Carry out whatever is left to do of a plan, and return its metrics."""
    claim(plan)
    # The final model is written last, so a folder that has it is complete.
    if not (plan.out / FINAL_MODEL).exists():
        weight = len(plan.splits) / (len(plan.splits) + 1)
        also = [partial(_begin_final, plan, device)]
        metrics = cross_validate(plan, device, workers, lambda share: report(weight * share), also)
        final = partial(_train_final, plan, metrics, device)
        run_tasks([final], 1, lambda share: report(weight + (1 - weight) * share))
    shutil.rmtree(plan.out / UNFINISHED, ignore_errors=True)
    for leftover in plan.out.glob(".*.part"):
        leftover.unlink()
    return json.loads((plan.out / METRICS).read_bytes())


def cross_validate(
    plan: Plan, device: str, workers: int, report: Report, also: Sequence[Task] = ()
) -> dict[str, Any]:
    """Train and test the folds that are not yet done, and write the run's tables.

    `also` is work for the workers that the last folds leave idle.
    """
    folds = range(len(plan.splits))
    write_table(_roles(plan), plan.out / ROLES)
    due = [fold for fold in folds if not fold_path(plan.out, fold).exists()]
    tasks: list[Task] = [partial(_train_fold, plan, fold, device) for fold in due]
    tasks += also if len(tasks) > workers > 1 else ()
    run_tasks(tasks, workers, lambda share: report(1 - (1 - share) * len(due) / len(folds)))
    history, predictions = (
        pd.concat((read_table(_part(plan, fold, name)) for fold in folds), ignore_index=True)
        for name in (HISTORY, PREDICTIONS)
    )
    metrics = fold_metrics(predictions, plan.cohort.classes) | {
        "method": plan.method.name,
        "best_epochs": _best_epochs(plan),
        "final_epochs": _final_lesson(plan, device).method.epochs,
    }
    write_table(history, plan.out / HISTORY)
    write_table(predictions, plan.out / PREDICTIONS)
    write_json(metrics, plan.out / METRICS)
    return metrics


def _train_fold(plan: Plan, fold: int, device: str, report: Report) -> None:
    cohort, split = plan.cohort, plan.splits[fold]
    train, val = cohort.select(split.train), cohort.select(split.val)
    lesson = Lesson(cohort, train, val, plan.method, (plan.seed, fold), device)
    state = _part(plan, fold, "state.pt")
    model, history = _learn(plan, lesson, state, report)
    curves = pd.DataFrame({"fold": fold, **asdict(point)} for point in history)
    write_table(curves.assign(best=curves.epoch == best_epoch(history)), _part(plan, fold, HISTORY))
    tested = pd.DataFrame(_predict(member, model, fold) for member in cohort.select(split.test))
    write_table(tested, _part(plan, fold, PREDICTIONS))
    write_checkpoint(model, fold_path(plan.out, fold))
    state.unlink()


def _best_epochs(plan: Plan) -> list[int]:
    """Each fold's, or 1 for a fold that is not finished."""
    paths = (_part(plan, fold, HISTORY) for fold in range(len(plan.splits)))
    return [int(read_table(p).query("best").epoch.item()) if p.exists() else 1 for p in paths]


def _final_lesson(plan: Plan, device: str) -> Lesson:
    method = replace(plan.method, epochs=math.ceil(statistics.median(_best_epochs(plan))))
    seed = plan.seed, len(plan.splits)
    return Lesson(plan.cohort, plan.cohort.members, (), method, seed, device)


def _begin_final(plan: Plan, device: str, report: Report) -> None:
    """Train the final model for the epochs that it needs whatever the remaining folds find."""
    fit(_final_lesson(plan, device), FeatureCache(), plan.out / _FINAL_STATE, report)


def _train_final(plan: Plan, metrics: dict[str, Any], device: str, report: Report) -> None:
    model, _ = _learn(plan, _final_lesson(plan, device), plan.out / _FINAL_STATE, report)
    auc, accuracy = metrics["auc"]["mean"], metrics["accuracy"]["mean"]
    description = replace(model.description, auc=auc, accuracy=accuracy)
    write_checkpoint(replace(model, description=description), plan.out / FINAL_MODEL)


def _learn(
    plan: Plan, lesson: Lesson, state: Path, report: Report
) -> tuple[Model, tuple[Epoch, ...]]:
    cohort, read, seen = plan.cohort, FeatureCache(), lesson.train + lesson.val
    result = fit(lesson, read, state, report)
    patients = len({member.case_id for member in seen})
    model = Model(
        result.network,
        cohort.classes,
        plan.method.name,
        cohort.recipe,
        cohort.normal_class,
        make_reference(result.network, seen, read, lesson.seed),
        Description(plan.description, len(seen), patients, synthetic=cohort.synthetic),
    )
    return model, result.history


def _predict(member: Member, model: Model, fold: int) -> dict[str, Any]:
    analysis = analyse_bag(read_bag(member.path), model)
    probabilities = zip(model.classes, analysis.probabilities.tolist(), strict=True)
    return {
        "slide_id": member.slide_id,
        "case_id": member.case_id,
        "fold": fold,
        "label": member.label,
        "prediction": analysis.likeliest,
        **{f"p_{name}": probability for name, probability in probabilities},
        "status": analysis.status,
    }


def _roles(plan: Plan) -> pd.DataFrame:
    """One row per slide and fold. A slide that a fixed split leaves out is `unused` in it."""
    rows, tables = plan.cohort.rows, []
    for fold, split in enumerate(plan.splits):
        role_of = {slide: role for role, slides in asdict(split).items() for slide in slides}
        tables.append(
            rows.assign(fold=fold, role=[role_of.get(s, "unused") for s in rows.slide_id])
        )
    return pd.concat(tables)


def _part(plan: Plan, fold: int, name: str) -> Path:
    return plan.out / UNFINISHED / f"fold_{fold}_{name}"
