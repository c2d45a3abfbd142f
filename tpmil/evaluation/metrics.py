"""How good predictions are, for cross-validation and for external validation alike.

Every measure takes `weights` [B, N], the times that each of N cases occurs in each of B samples,
so that the data itself and a thousand resamples of it go through the same arithmetic.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tpmil.names import name_key

RESAMPLES = 2000
_AT_ONCE = 100

Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.integer[Any]]


def point_metrics(labels: Labels, probabilities: Floats) -> tuple[float | None, float | None]:
    """AUC (macro, one against the rest) and accuracy, for labels [N] and probabilities [N, K]."""
    auc, accuracy, *_ = _measure(labels, probabilities, np.ones((1, len(labels))))[0]
    return _number(auc), _number(accuracy)


def validation_metrics(frame: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """Metrics by slide and by patient, with 95% intervals from resampling patients.

    `frame` has slide_id, case_id, label, status and p_<class>. Unfamiliar slides are included.
    Slides with no probabilities, or with a label that the model lacks, are counted and left out.
    A patient's probabilities are the mean over their slides of one label.
    """
    columns = [f"p_{name}" for name in classes]
    index = {name_key(name): number for number, name in enumerate(classes)}
    frame = frame.reindex(columns=["case_id", "label", "status", *columns])
    frame = frame.assign(truth=[index.get(name_key(str(label)), -1) for label in frame.label])
    scored, known = frame[columns].notna().all(axis=1), frame.truth >= 0
    slides = frame[scored & known].astype(dict.fromkeys(columns, float))
    patients = slides.groupby(["case_id", "truth"], as_index=False)[columns].mean()
    return {
        "classes": list(classes),
        "slides": len(slides),
        "patients": int(slides.case_id.nunique()),
        "unfamiliar": int((slides.status == "unfamiliar").sum()),
        "unscored": int((~scored).sum()),
        "other_labels": {str(k): int(n) for k, n in frame.label[~known].value_counts().items()},
        "by_slide": _with_intervals(slides, classes),
        "by_patient": _with_intervals(patients, classes),
    }


def fold_metrics(predictions: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """AUC and accuracy over the folds, and `validation_metrics` of all folds' slides together."""
    columns = [f"p_{name}" for name in classes]
    folds = [
        point_metrics(fold.label.map(classes.index).to_numpy(int), fold[columns].to_numpy())
        for _, fold in predictions.groupby("fold")
    ]
    summary = {
        name: {"mean": float(np.mean(values)), "std": float(np.std(values)), "folds": list(values)}
        for name, values in zip(("auc", "accuracy"), zip(*folds, strict=True), strict=True)
    }
    # Fixed splits may test a slide twice. It counts once, with the first fold that did.
    return summary | validation_metrics(predictions.drop_duplicates("slide_id"), classes)


def resampled(rows: pd.DataFrame, classes: Sequence[str]) -> Floats:
    """`_measure` of the rows themselves, and then of each resample of their patients.

    `rows` has case_id, `truth` as an index into `classes`, and p_<class>. The same patients are
    always resampled alike, so subtracting two models' results gives paired differences.
    """
    if rows.empty:
        return np.full((1, 3 + len(classes)), np.nan)
    labels, probabilities = rows.truth.to_numpy(int), rows[[f"p_{c}" for c in classes]].to_numpy()
    patient, names = pd.factorize(rows.case_id, sort=True)
    rng, chances = np.random.default_rng(0), np.full(len(names), 1 / len(names))
    parts = [_measure(labels, probabilities, np.ones((1, len(rows))))]
    for _ in range(RESAMPLES // _AT_ONCE):
        weights = rng.multinomial(len(names), chances, _AT_ONCE)[:, patient]
        parts.append(_measure(labels, probabilities, weights.astype(float)))
    return np.concatenate(parts)


def estimate(samples: Floats) -> dict[str, float | None]:
    """One column of `resampled` as a value and its 95% interval, passing over undefined ones."""
    resamples = samples[1:][~np.isnan(samples[1:])]
    low, high = np.quantile(resamples, [0.025, 0.975]) if len(resamples) else (np.nan, np.nan)
    return {"value": _number(samples[0]), "low": _number(low), "high": _number(high)}


def _with_intervals(rows: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    # Every resample of a perfect score is perfect, which is no proof that the model is.
    auc, accuracy, balanced, *sensitivities = (
        found | {"low": None, "high": None} if found["low"] == found["high"] else found
        for found in map(estimate, resampled(rows, classes).T)
    )
    return {
        "auc": auc,
        "accuracy": accuracy,
        "balanced_accuracy": balanced,
        "sensitivity": dict(zip(classes, sensitivities, strict=True)),
    }


def _measure(labels: Labels, probabilities: Floats, weights: Floats) -> Floats:
    """[B, 3 + K]: AUC, accuracy, balanced accuracy and sensitivities; NaN where undefined."""
    member = labels[:, None] == np.arange(probabilities.shape[1])
    present = np.flatnonzero(member.any(0))
    right = probabilities.argmax(1) == labels
    with np.errstate(invalid="ignore"):
        auc = np.mean([_auc(member[:, k], probabilities[:, k], weights) for k in present], 0)
        sensitivity = (weights * right) @ member / (weights @ member)
    accuracy = weights @ right / weights.sum(1)
    return np.column_stack([auc, accuracy, sensitivity[:, present].mean(1), sensitivity])


def _auc(positive: NDArray[np.bool_], scores: Floats, weights: Floats) -> Floats:
    """The share of positive-negative pairs in the right order, a tie counting half."""
    negatives = np.flatnonzero(~positive)[scores[~positive].argsort()]
    below = np.pad(weights[:, negatives].cumsum(1), ((0, 0), (1, 0)))
    first = np.searchsorted(scores[negatives], scores[positive], "left")
    last = np.searchsorted(scores[negatives], scores[positive], "right")
    wins = (weights[:, positive] * (below[:, first] + below[:, last]) / 2).sum(1)
    return wins / (weights[:, positive].sum(1) * below[:, -1])


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
