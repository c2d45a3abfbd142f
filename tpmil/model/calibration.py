"""From a network's answer to probabilities that can be taken at their word."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

COVERAGE = 0.95
"""The share of each class's slides on which that class is not ruled out."""
PATIENTS_TO_RULE_OUT = 20
"""Fewer held-out patients of a class cannot show what 95% of its slides reach."""
LIST_SEPARATOR = ";"


@dataclass(frozen=True)
class Calibration:
    """p = softmax(slopes · log q + offsets), for the network's q. Each tuple is in class order.

    A class is ruled out when its p is below its threshold, and never if that is None. `slides` and
    `patients` count the held-out answers that all this was fitted to.
    """

    slopes: tuple[float, ...]
    offsets: tuple[float, ...]
    thresholds: tuple[float | None, ...]
    slides: tuple[int, ...]
    patients: int

    def __post_init__(self) -> None:
        by_class = self.slopes, self.offsets, [t or 0 for t in self.thresholds], self.slides
        if not np.isfinite(np.array(by_class, float)).all() or min(*self.slides, self.patients) < 1:
            raise ValueError("a calibration needs finite numbers and slides of every class")

    def apply(self, raw: NDArray[np.floating[Any]]) -> NDArray[np.float32]:
        """[..., K]. As by Laplace's rule, n patients allow no more certainty than 1 − 1/(n + 2)."""
        fitted = softmax(log_of(raw) * self.slopes + self.offsets, -1)
        doubt = len(self.slopes) / (len(self.slopes) - 1) / (self.patients + 2)
        return ((1 - doubt) * fitted + doubt / len(self.slopes)).astype(np.float32)

    def not_ruled_out(
        self, probabilities: NDArray[np.float32], classes: Sequence[str]
    ) -> tuple[str, ...]:
        """The likeliest class, and then each other that reaches its threshold, by probability."""
        first, *others = np.argsort(-probabilities, kind="stable")
        kept = (k for k in others if float(probabilities[k]) >= (self.thresholds[k] or 0))
        return tuple(classes[k] for k in (first, *kept))


def log_of(raw: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """A softmax in single precision can round to 0."""
    return np.log(np.maximum(raw.astype(np.float64), 1e-30))


def is_listed(name: str, joined: str) -> bool:
    """Whether a table's `not_ruled_out` has this class, whose own name may hold the separator."""
    return name.join([LIST_SEPARATOR] * 2) in joined.join([LIST_SEPARATOR] * 2)
