"""Fitting a calibration to held-out answers, and measuring how well probabilities hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy  # Its parts load at their first use, and not as the app starts.
from numpy.typing import NDArray
from scipy.special import log_softmax

from tpmil.model.calibration import COVERAGE, PATIENTS_TO_RULE_OUT, Calibration, log_of

BINS = 10
# Standard deviations of normal priors, which keep a small cohort's fit near the network's answer.
_LOG_SLOPE_PRIOR, _OFFSET_PRIOR = 1.0, 2.0
_SIMULATIONS = 1000
# An easy class reaches 90% on nearly all its slides, which is no ground for ruling it out at 45%.
_HIGHEST_THRESHOLD = 0.2


def fit_calibration(answers: pd.DataFrame, classes: Sequence[str]) -> Calibration | None:
    """None if a class has no slide among the `answers`, which have case_id, label and p_<class>.

    The probabilities must be uncalibrated, and from models that did not train on those patients.
    """
    member = answers.label.to_numpy(str)[:, None] == np.array(classes)
    if not member.any(0).all():
        return None
    raw = answers[[f"p_{name}" for name in classes]].to_numpy(np.float32)
    slopes, offsets = _regress(log_of(raw), member)
    slides, patients = tuple(member.sum(0).tolist()), int(answers.case_id.nunique())
    calibration = Calibration(slopes, offsets, (None,) * len(classes), slides, patients)
    thresholds = (
        _threshold(chances[own], answers.case_id[own].nunique())
        for chances, own in zip(calibration.apply(raw).T, member.T, strict=True)
    )
    return replace(calibration, thresholds=tuple(thresholds))


def reliability(chances: NDArray[np.float64], member: NDArray[np.bool_]) -> pd.DataFrame:
    """A row for each of ten equal bins of one class's probability that holds any slide.

    It has their mean `probability`, the `share` that are of the class with the `low` and `high` of
    its 95% Wilson interval, and the count of `slides`.
    """
    slides = pd.DataFrame({"probability": chances, "share": member.astype(float)})
    groups = slides.groupby(_bin_of(chances))
    table = groups.mean().assign(slides=groups.size())
    table[["low", "high"]] = [
        tuple(scipy.stats.binomtest(int(hits), count).proportion_ci(method="wilson"))
        for hits, count in zip(groups.share.sum(), table.slides, strict=True)
    ]
    return table


def calibration_error(
    chances: NDArray[np.float64], member: NDArray[np.bool_]
) -> dict[str, float | None]:
    """The gap between one class's probability and its share, averaged over the slides' bins.

    Even true probabilities leave a gap. It exceeds `chance` one time in twenty at this many slides.
    """
    if not len(chances):
        return {"value": None, "chance": None}
    drawn = np.random.default_rng(0).random((_SIMULATIONS, len(chances))) < chances
    in_bin = _bin_of(chances)[:, None] == np.arange(BINS)
    errors = abs((np.vstack([member, drawn]) - chances) @ in_bin).sum(1) / len(chances)
    return {"value": float(errors[0]), "chance": float(np.quantile(errors[1:], 0.95))}


def _regress(
    logs: NDArray[np.float64], member: NDArray[np.bool_]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Multinomial logistic regression, with a slope and an offset for each class.

    Slopes are positive. Otherwise a model that has learnt nothing could have its answers reversed.
    """
    precision = np.repeat([_LOG_SLOPE_PRIOR**-2, _OFFSET_PRIOR**-2], member.shape[1])

    def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        log_slopes, offsets = values.reshape(2, -1)
        scaled = logs * np.exp(log_slopes)
        fitted = log_softmax(scaled + offsets, 1)
        residuals = np.exp(fitted) - member
        gradient = np.concatenate([(residuals * scaled).sum(0), residuals.sum(0)])
        return precision @ values**2 / 2 - fitted[member].sum(), gradient + precision * values

    start = np.zeros_like(precision)
    best = scipy.optimize.minimize(loss, start, jac=True, bounds=[(-10, 10)] * len(start)).x
    log_slopes, offsets = best.reshape(2, -1)
    return tuple(np.exp(log_slopes).tolist()), tuple(offsets.tolist())


def _threshold(own: NDArray[np.float32], patients: int) -> float | None:
    """The probability that 95% of a class's new slides reach, by class-wise conformal prediction.

    The rank is worked out in patients, since a patient's further slides add little certainty.
    """
    if patients < PATIENTS_TO_RULE_OUT:
        return None
    rank = int((1 - COVERAGE) * (patients + 1)) * len(own) // patients
    return min(float(np.sort(own)[rank - 1]), _HIGHEST_THRESHOLD)


def _bin_of(chances: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.minimum(chances * BINS, BINS - 1).astype(np.intp)
