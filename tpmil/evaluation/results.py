"""A finished run or validation, read back to be looked at and compared."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tpmil.errors import TPMILError
from tpmil.evaluation.metrics import estimate, resampled
from tpmil.model.run import HISTORY, METRICS, PREDICTIONS, SETTINGS, read_settings
from tpmil.slides.finding import find_files
from tpmil.tables import read_table


@dataclass(frozen=True)
class Evaluation:
    """`slides` has a row per scored, labelled slide, with its `truth` and `answer` as indices in
    `classes`, and the answer's `confidence`. A validation has no `history`.

    `inputs` and `features` are where the slides and their features were when it was made.
    """

    path: Path
    model: Path
    classes: tuple[str, ...]
    metrics: dict[str, Any]
    slides: pd.DataFrame
    history: pd.DataFrame | None
    inputs: tuple[Path, ...]
    features: Path | None
    normal_class: str | None

    @property
    def lacks_history(self) -> bool:
        return self.history is None and self.model == self.path

    def confusion(self) -> pd.DataFrame:
        """Counts of slides: true classes down, answers across."""
        counts = np.zeros((len(self.classes), len(self.classes)), int)
        np.add.at(counts, (self.slides.truth, self.slides.answer), 1)
        return pd.DataFrame(counts, self.classes, self.classes)

    def calibration(self, bins: int = 8) -> pd.DataFrame:
        """Mean `confidence` and share `right` in groups of equally many slides."""
        ordered = self.slides.sort_values("confidence")
        ordered = ordered.assign(right=ordered.truth == ordered.answer)
        count = min(bins, max(1, len(ordered) // 10))  # Fewer than ten slides say nothing.
        groups = ordered.groupby(np.arange(len(ordered)) * count // len(ordered))
        return groups[["confidence", "right"]].mean().assign(slides=groups.size())

    def mistakes(self) -> pd.DataFrame:
        """The most confident first."""
        wrong = self.slides[self.slides.truth != self.slides.answer]
        return wrong.sort_values("confidence", ascending=False)


@dataclass(frozen=True)
class Difference:
    """One evaluation less another on the slides that they share, each with value, low and high."""

    slides: int
    auc: dict[str, float | None]
    accuracy: dict[str, float | None]


def find_evaluations(folder: Path) -> list[Path]:
    found = (path for path in find_files([folder], [METRICS]) if path.name == METRICS)
    return [path.parent for path in found if (path.parent / PREDICTIONS).is_file()]


def read_evaluation(folder: Path) -> Evaluation:
    try:
        return _read(folder)
    except (OSError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise TPMILError(f"{folder} does not hold a whole training run or validation.") from error


def _read(folder: Path) -> Evaluation:
    metrics = json.loads((folder / METRICS).read_bytes())
    classes, table = tuple(metrics["classes"]), read_table(folder / PREDICTIONS)
    columns = [f"p_{name}" for name in classes]
    slides = table[table.label.isin(classes)].dropna(subset=columns).drop_duplicates("slide_id")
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
    )


def difference(one: Evaluation, other: Evaluation) -> Difference | None:
    """Both are measured on the same resamples of patients, so that what they share cancels."""
    if set(one.classes) != set(other.classes):
        return None
    columns = [f"p_{name}" for name in one.classes]
    keys = ["slide_id", "label"]
    theirs = one.slides[[*keys, "case_id", "truth"]].merge(other.slides[keys + columns], on=keys)
    if theirs.empty:
        return None
    ours = theirs[keys].merge(one.slides, on=keys)
    gaps = resampled(ours, one.classes) - resampled(theirs, one.classes)
    return Difference(len(ours), estimate(gaps[:, 0]), estimate(gaps[:, 1]))
