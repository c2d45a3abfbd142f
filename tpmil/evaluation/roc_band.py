"""How far one class's ROC curve, and the area under it, move when patients are resampled."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tpmil.evaluation.metrics import Floats, estimate, resampled, rows_by_fold

_RESAMPLES = 1000
_GRID = np.linspace(0, 1, 101)


def roc_band(rows: pd.DataFrame, label: str) -> pd.DataFrame:
    """`false_positive`, with the `low` and `high` of a pointwise 95% band of the sensitivity.

    `rows` are an evaluation's `tested`. Like `Evaluation.roc`, this averages the folds' curves.
    """
    patient, names = pd.factorize(rows.case_id, sort=True)
    chances = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), chances, _RESAMPLES)
    member, scores = (rows.label == label).to_numpy(), rows[f"p_{label}"].to_numpy(float)
    curves = np.ma.masked_invalid(
        [_curves(member[f], scores[f], draws[:, patient[f]]) for f in rows_by_fold(rows)]
    )
    low, high = np.quantile(np.ma.compress_rows(curves.mean(0)), [0.025, 0.975], axis=0)
    return pd.DataFrame({"false_positive": _GRID, "low": low, "high": high})


def class_auc(rows: pd.DataFrame, label: str) -> dict[str, float | None]:
    """One class against the rest, with the interval that the metrics would give it."""
    own = rows[f"p_{label}"]
    binary = rows.assign(truth=(rows.label == label).astype(int), p_0=-own, p_1=own)
    return estimate(resampled(binary, ["0", "1"])[:, 0])


def _curves(member: NDArray[np.bool_], scores: Floats, weights: NDArray[np.int64]) -> Floats:
    """[B, grid]: the sensitivity under each row of `weights`, or NaN if it leaves one class."""
    order = np.argsort(-scores)
    last_of_ties = np.append(np.diff(scores[order]) != 0, True)
    hits, alarms = (
        np.pad((weights * side)[:, order].cumsum(1)[:, last_of_ties], ((0, 0), (1, 0)))
        for side in (member, ~member)
    )
    curves = np.full((len(weights), len(_GRID)), np.nan)
    for row in np.flatnonzero(hits[:, -1] * alarms[:, -1]):
        # Just past each place, which is the top of the curve where it rises straight up.
        curves[row] = (
            np.interp(_GRID + 1e-9, alarms[row] / alarms[row, -1], hits[row]) / hits[row, -1]
        )
    return curves
