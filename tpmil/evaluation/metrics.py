"""How good predictions are, for cross-validation and for external validation alike.

Every measure takes `weights` [B, N], the times that each of N cases occurs in each of B samples,
so that the data itself and a thousand resamples of it go through the same arithmetic.

AUC never compares the slides of two folds. Their probabilities come from different models, and
pooling them rewards a method whose folds merely agree in scale.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tpmil.evaluation.calibration import calibration_error
from tpmil.evaluation.patients import patient_table
from tpmil.model.calibration import LIST_SEPARATOR, is_listed
from tpmil.names import name_key
from tpmil.tables import probability_columns

RESAMPLES = 2000
_AT_ONCE = 100
_OVERALL = "auc", "accuracy", "balanced_accuracy", "one_class_left"
_BY_CLASS = "sensitivity", "predictive_value", "not_ruled_out"

Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.integer[Any]]


def point_metrics(labels: Labels, probabilities: Floats) -> tuple[float | None, float | None]:
    """AUC (macro, one against the rest) and accuracy, for labels [N] and probabilities [N, K]."""
    auc, accuracy, _ = weighted_scores(labels, probabilities, np.ones((1, len(labels))))[0]
    return _number(auc), _number(accuracy)


def weighted_scores(labels: Labels, probabilities: Floats, weights: Floats) -> Floats:
    """[B, 3]: AUC, accuracy and balanced accuracy of one model's answers. NaN is undefined."""
    shares = _shares(labels, probabilities, np.zeros(probabilities.shape, bool), weights)
    return np.column_stack([_macro_auc(labels, probabilities, weights), shares[:, :2]])


def validation_metrics(
    frame: pd.DataFrame, classes: Sequence[str], normal_class: str | None = None
) -> dict[str, Any]:
    """Metrics by slide and by patient, with 95% intervals from resampling patients.

    `frame` has slide_id, case_id, label, status and p_<class>, and may have fold and not_ruled_out.
    Unfamiliar slides are included. Slides with no probabilities, or with a label that the model
    lacks, are counted and left out. A slide with no label counts only towards its patient's answer.
    """
    frame = frame.reset_index(drop=True)
    frame = frame.sort_values("fold", kind="stable") if "fold" in frame else frame
    by_patient = patient_table(frame, classes, normal_class)
    slides, patients = _usable(frame, classes), _usable(by_patient, classes)
    labelled, counted = _once(frame[frame.label != ""]), _once(slides)
    foreign = labelled.label[_truth(labelled, classes) < 0]
    mixed = [LIST_SEPARATOR in label and label not in classes for label in _once(by_patient).label]
    return {
        "classes": list(classes),
        "slides": len(counted),
        "patients": int(slides.case_id.nunique()),
        "unfamiliar": int((counted.status == "unfamiliar").sum()),
        "unscored": int(labelled[probability_columns(classes)].isna().any(axis=1).sum()),
        "other_labels": {str(label): int(n) for label, n in foreign.value_counts().items()},
        "mixed_patients": sum(mixed),
        "by_slide": _scores(slides, classes),
        "by_patient": _scores(patients, classes),
    }


def fold_metrics(
    predictions: pd.DataFrame, classes: Sequence[str], normal_class: str | None = None
) -> dict[str, Any]:
    """Each fold's AUC and accuracy, and `validation_metrics`. A fold of one class has no AUC."""
    folds = [
        point_metrics(_truth(fold, classes), fold[probability_columns(classes)].to_numpy())
        for _, fold in predictions.groupby("fold")
    ]
    summary = {}
    for name, values in zip(("auc", "accuracy"), zip(*folds, strict=True), strict=True):
        known = pd.Series(values, dtype=float)
        mean, std = _number(known.mean()), _number(known.std(ddof=0))
        summary[name] = {"mean": mean, "std": std, "folds": list(values)}
    return summary | validation_metrics(predictions, classes, normal_class)


def resampled(rows: pd.DataFrame, classes: Sequence[str]) -> Floats:
    """The scores of the rows themselves, and then of each resample of their patients.

    The columns are AUC, accuracy, balanced accuracy, the share with one class left, and then the
    classes' sensitivities, predictive values and shares not ruled out. NaN is undefined.

    `rows` has case_id, `truth` as an index into `classes`, and p_<class>. With `fold`, AUC is the
    mean of the folds'. The same patients are always resampled alike, so subtracting two models'
    results gives paired differences.
    """
    if rows.empty:
        return np.full((1, len(_OVERALL) + len(_BY_CLASS) * len(classes)), np.nan)
    labels = rows.truth.to_numpy(int)
    probabilities = rows[probability_columns(classes)].to_numpy(float)
    folds, first, kept = rows_by_fold(rows), ~_is_repeat(rows), _kept(rows, classes)

    def measure(weights: Floats) -> Floats:
        aucs = [_macro_auc(labels[f], probabilities[f], weights[:, f]) for f in folds]
        auc = pd.DataFrame(aucs).mean()  # Passes over a fold that is left with one class.
        return np.column_stack([auc, _shares(labels, probabilities, kept, weights * first)])

    return np.concatenate([measure(weights) for weights in patient_weights(rows.case_id)])


def rows_by_fold(rows: pd.DataFrame) -> list[Labels]:
    """The positions of each fold's rows. A validation counts as one fold."""
    return [*rows.groupby("fold").indices.values()] if "fold" in rows else [np.arange(len(rows))]


def patient_weights(patients: Iterable[str]) -> Iterator[Floats]:
    """For rows of these patients, the weights of the rows themselves and then of each resample."""
    patient, names = pd.factorize(pd.Series(patients), sort=True)
    rng, chances = np.random.default_rng(0), np.full(len(names), 1 / len(names))
    yield np.ones((1, len(patient)))
    for _ in range(RESAMPLES // _AT_ONCE):
        yield rng.multinomial(len(names), chances, _AT_ONCE)[:, patient] * 1.0


def estimate(samples: Floats) -> dict[str, float | None]:
    """One column of `resampled` as a value and its 95% interval, passing over undefined ones."""
    resamples = samples[1:][~np.isnan(samples[1:])]
    low, high = np.quantile(resamples, [0.025, 0.975]) if len(resamples) else (np.nan, np.nan)
    return {"value": _number(samples[0]), "low": _number(low), "high": _number(high)}


def estimates(columns: Iterable[Floats]) -> Iterator[dict[str, float | None]]:
    """Every resample of a perfect score is perfect, which is no proof, so it gets no interval."""
    for found in map(estimate, columns):
        yield found | {"low": None, "high": None} if found["low"] == found["high"] else found


def _scores(rows: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    found = estimates(resampled(rows, classes).T)
    scores: dict[str, Any] = {name: next(found) for name in _OVERALL}
    scores |= {name: {each: next(found) for each in classes} for name in _BY_CLASS}
    rows = _once(rows)
    scores["calibration_error"] = {
        name: calibration_error(rows[f"p_{name}"].to_numpy(float), rows.truth.to_numpy() == number)
        for number, name in enumerate(classes)
    }
    return scores | {"commonest": commonest(np.bincount(rows.truth.to_numpy(int)), classes)}


def commonest(counts: Labels, classes: Sequence[str]) -> dict[str, Any] | None:
    """The scores of always naming the class that has most of the `counts`."""
    if not counts.any():
        return None
    present = int(np.count_nonzero(counts))
    return {
        "class": classes[int(counts.argmax())],
        "auc": 0.5 if present > 1 else None,
        "accuracy": float(counts.max() / counts.sum()),
        "balanced_accuracy": 1 / present,
    }


def _shares(
    labels: Labels, probabilities: Floats, kept: NDArray[np.bool_], weights: Floats
) -> Floats:
    """The columns of `resampled` after AUC. `kept` [N, K] has the classes not ruled out."""
    numbers = np.arange(probabilities.shape[1])
    member, called = labels[:, None] == numbers, probabilities.argmax(1)[:, None] == numbers
    right, has_list = member & called, kept.any(1, keepdims=True)
    with np.errstate(invalid="ignore"):
        sensitivity = weights @ right / (weights @ member)
        columns = [
            weights @ right.any(1) / weights.sum(1),
            sensitivity[:, member.any(0)].mean(1),
            weights @ (kept.sum(1, keepdims=True) == 1) / (weights @ has_list),
            sensitivity,
            weights @ right / (weights @ called),
            weights @ (member & kept) / (weights @ (member & has_list)),
        ]
    return np.column_stack(columns)


def _macro_auc(labels: Labels, probabilities: Floats, weights: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        aucs = [weighted_auc(labels == k, probabilities[:, k], weights) for k in np.unique(labels)]
    return np.mean(aucs, 0)


def weighted_auc(positive: NDArray[np.bool_], scores: Floats, weights: Floats) -> Floats:
    """The share of positive-negative pairs in the right order, a tie counting half."""
    negatives = np.flatnonzero(~positive)[scores[~positive].argsort()]
    below = np.pad(weights[:, negatives].cumsum(1), ((0, 0), (1, 0)))
    first = np.searchsorted(scores[negatives], scores[positive], "left")
    last = np.searchsorted(scores[negatives], scores[positive], "right")
    wins = (weights[:, positive] * (below[:, first] + below[:, last]) / 2).sum(1)
    return wins / (weights[:, positive].sum(1) * below[:, -1])


def _kept(rows: pd.DataFrame, classes: Sequence[str]) -> NDArray[np.bool_]:
    lists = rows.reindex(columns=["not_ruled_out"]).not_ruled_out.to_numpy(str, na_value="")
    return np.array([[is_listed(name, joined) for name in classes] for joined in lists])


def _usable(frame: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """The rows that have probabilities and one of the classes as their label, with its `truth`."""
    frame = frame.assign(truth=_truth(frame, classes))
    return frame[frame.truth >= 0].dropna(subset=probability_columns(classes))


def _truth(frame: pd.DataFrame, classes: Sequence[str]) -> Labels:
    index = {name_key(name): number for number, name in enumerate(classes)}
    return np.array([index.get(name_key(str(label)), -1) for label in frame.label], int)


def _is_repeat(rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Fixed splits may test a slide twice. Apart from AUC, it counts with the first that did."""
    if "fold" not in rows:
        return np.zeros(len(rows), bool)
    return rows.duplicated("slide_id" if "slide_id" in rows else "case_id").to_numpy()


def _once(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[~_is_repeat(rows)]


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
