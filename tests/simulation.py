"""Simulated predictions whose true scores are known, for the tests and benchmarks of statistics."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm

CLASSES = "A", "B"


@dataclass(frozen=True)
class Study:
    """A model's score for a slide is normal with variance 1, and `gap` higher for class B.

    Most of that variance is the patient's, and is the same for all their slides. Part of it is the
    same for every model too. Each fold's model adds a `shift` of its own to every score, and its
    gap is off by its `luck`; both are standard deviations.
    """

    patients: int = 200
    rare: float = 0.3
    most_slides: int = 3
    folds: int = 5
    shift: float = 0
    luck: float = 0

    def predictions(self, rng, *gaps):
        """A table for each model, all of one cohort."""
        is_b = np.arange(self.patients) < round(self.rare * self.patients)
        patient = np.repeat(
            np.arange(self.patients), rng.integers(1, self.most_slides + 1, self.patients)
        )
        fold, shared = patient % self.folds, rng.normal(size=self.patients)
        rows = {
            "slide_id": [f"s{number}" for number in range(len(patient))],
            "case_id": [f"p{number}" for number in patient],
            "label": np.where(is_b[patient], "B", "A"),
            **({"fold": fold} if self.folds > 1 else {}),
        }
        for gap in gaps:
            noise = (0.5**0.5 * shared + 0.4**0.5 * rng.normal(size=self.patients))[patient]
            noise += 0.1**0.5 * rng.normal(size=len(patient))
            score = noise + rng.normal(0, self.shift, self.folds)[fold]
            score += (is_b[patient] - 0.5) * rng.normal(gap, self.luck, self.folds)[fold]
            yield pd.DataFrame(rows | {"p_A": expit(-score), "p_B": expit(score), "status": "ok"})

    def true_scores(self, gap):
        """What a model scores on average, over new patients and new folds."""
        right = norm.cdf(gap / 2 / np.sqrt(1 + self.shift**2 + self.luck**2 / 4))
        auc = norm.cdf(gap / np.sqrt(2 + self.luck**2))
        return {"auc": auc, "balanced_accuracy": right, "accuracy": right}
