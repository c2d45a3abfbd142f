"""A finished run or validation, read back to be looked at and compared."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tpmil.errors import TPMILError
from tpmil.evaluation.calibration import reliability
from tpmil.evaluation.metrics import fold_metrics, rows_by_fold, validation_metrics
from tpmil.model.run import HISTORY, METRICS, PREDICTIONS, SETTINGS, read_settings
from tpmil.slides.finding import find_files
from tpmil.tables import probability_columns, read_table


@dataclass(frozen=True)
class Evaluation:
    """`slides` has a row per scored, labelled slide, with its `truth` and `answer` as indices in
    `classes`, and the answer's `confidence`. `tested` is the same, except that a slide has a row
    for each fold that tested it. A validation has no `history`.

    `inputs` and `features` are where the slides and their features were when it was made.
    """

    path: Path
    model: Path
    classes: tuple[str, ...]
    metrics: dict[str, Any]
    tested: pd.DataFrame
    history: pd.DataFrame | None
    inputs: tuple[Path, ...]
    features: Path | None
    normal_class: str | None
    sites_held_out: bool | None = None

    @cached_property
    def slides(self) -> pd.DataFrame:
        return self.tested.drop_duplicates("slide_id")

    @property
    def lacks_history(self) -> bool:
        return self.history is None and self.model == self.path

    @property
    def has_learning_curves(self) -> bool:
        """The mean baseline's history is of penalties, and not of epochs."""
        return self.history is not None and self.metrics.get("method") != "mean"

    def confusion(self) -> pd.DataFrame:
        """Counts of slides: true classes down, answers across."""
        counts = np.zeros((len(self.classes), len(self.classes)), int)
        np.add.at(counts, (self.slides.truth, self.slides.answer), 1)
        return pd.DataFrame(counts, self.classes, self.classes)

    def calibration(self, label: str) -> pd.DataFrame:
        """How often slides are of this class, by the probability that they were given for it."""
        slides = self.slides
        return reliability(slides[f"p_{label}"].to_numpy(), (slides.label == label).to_numpy())

    def roc(self, label: str) -> pd.DataFrame:
        """One class against the rest, as `false_positive` and `sensitivity`; empty if undefined.

        A run's curve is the mean of its folds' curves, so that its area is the AUC that is stated.
        """
        from sklearn.metrics import roc_curve

        folds = [self.tested.iloc[rows] for rows in rows_by_fold(self.tested)]
        curves = [
            roc_curve(fold.label == label, fold[f"p_{label}"])[:2]
            for fold in folds
            if (fold.label == label).nunique() == 2
        ]
        if not curves:
            return pd.DataFrame(columns=["false_positive", "sensitivity"])
        # Each corner is taken from both sides, since a curve may rise straight up at it.
        corners = np.unique(np.concatenate([x for x, _ in curves]))
        places = (corners[:, None] + [-1e-9, 1e-9]).ravel()
        heights = np.mean([np.interp(places, x, y) for x, y in curves], 0)
        return pd.DataFrame({"false_positive": corners.repeat(2), "sensitivity": heights})

    def mistakes(self) -> pd.DataFrame:
        """The most confident first."""
        wrong = self.slides[self.slides.truth != self.slides.answer]
        return wrong.sort_values("confidence", ascending=False)


def find_evaluations(folder: Path) -> list[Path]:
    found = (path for path in find_files([folder], [METRICS]) if path.name == METRICS)
    return [path.parent for path in found if (path.parent / PREDICTIONS).is_file()]


def read_evaluation(folder: Path) -> Evaluation:
    try:
        return _read(folder)
    except (OSError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise TPMILError(f"{folder} does not hold a whole training run or validation.") from error


def read_metrics(folder: Path) -> dict[str, Any]:
    """A folder's metrics.json. One that lacks today's scores gets them from its predictions."""
    metrics = json.loads((folder / METRICS).read_bytes())
    if "commonest" in metrics.get("by_slide", ()) or has_only_outlines(metrics):
        return metrics
    is_run, table = (folder / SETTINGS).is_file(), read_table(folder / PREDICTIONS)
    normal_class = (read_settings(folder) if is_run else metrics).get("normal_class")
    measure = fold_metrics if is_run else validation_metrics
    return metrics | measure(table, metrics["classes"], normal_class)


def has_only_outlines(metrics: dict[str, Any]) -> bool:
    """Whether its maps were scored, and no slide had a label."""
    return "by_patch" in metrics and not metrics.get("slides")


def _read(folder: Path) -> Evaluation:
    metrics = read_metrics(folder)
    if has_only_outlines(metrics):
        raise TPMILError(f"{folder} has only scores by patch, because its slides had no labels.")
    classes, table = tuple(metrics["classes"]), read_table(folder / PREDICTIONS)
    columns = probability_columns(classes)
    slides = table[table.label.isin(classes)].dropna(subset=columns)
    if slides.empty:
        raise TPMILError(f"No labelled slide in {folder} could be scored.")
    probabilities = slides[columns].to_numpy(float)
    slides = slides.assign(
        truth=slides.label.map(classes.index).astype(int),
        answer=probabilities.argmax(1),
        confidence=probabilities.max(1),
    )
    is_run = (folder / SETTINGS).is_file()
    sources = read_settings(folder) if is_run else metrics
    return Evaluation(
        folder,
        folder if is_run else Path(sources["model"]),
        classes,
        metrics,
        slides,
        read_table(folder / HISTORY) if (folder / HISTORY).is_file() else None,
        tuple(map(Path, sources.get("inputs", ()))),
        Path(sources["features"]) if sources["features"] else None,
        sources.get("normal_class"),
        sources.get("sites_held_out"),
    )
