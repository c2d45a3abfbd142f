"""What a sample of a slide can say before the rest is encoded."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tpmil.analysis.scoring import Analysis, calibrated
from tpmil.model.model import Model
from tpmil.names import names_no_tumour

PATCHES = 500
SMALL = 2 * PATCHES
"""A slide with no more patches than this is done too soon to need a first look."""
LEAST_TUMOUR = 20
"""Of the sample's patches. On colon bags without tumour, a model mistook up to 15 for it."""
SETTLED = 0.99
_RESAMPLES = 1000


@dataclass(frozen=True)
class FirstLook:
    """From `patches` of the slide's `total`. The `answer` is None unless it may be shown.

    `agreement` is the share of resamples that name the sample's likeliest class, which has this
    `probability`.
    """

    patches: int
    total: int
    answer: str | None
    agreement: float
    probability: float

    @property
    def certainty(self) -> float:
        """From 0 to 1, and lower for every slide without an answer than for any with one."""
        return (bool(self.answer) + self.agreement * self.probability) / 2


def gives_first_looks(model: Model) -> bool:
    """Only prototypes can tell that a sample holds tumour."""
    return bool(model.gives_verdict and model.prototypes)


def means_no_tumour(name: str, model: Model) -> bool:
    """By its name too, since an imported or carelessly trained model marks no class as normal."""
    return name == model.normal_class or names_no_tumour(name)


def judge_sample(sample: Analysis, model: Model) -> FirstLook:
    """Answer only if the sample shows the tumour that it names, and other samples would agree."""
    name, agreement = sample.likeliest, resampled_agreement(sample, model)
    is_shown = (
        not (sample.unfamiliar or means_no_tumour(name, model))
        and (sample.nearest == sample.prototypes.index(name)).sum() >= LEAST_TUMOUR
        and agreement >= SETTLED
    )
    probability = float(sample.probabilities.max())
    return FirstLook(
        len(sample), sample.sampled_from, name if is_shown else None, agreement, probability
    )


def resampled_agreement(sample: Analysis, model: Model) -> float:
    """The share of bootstrap resamples of the patches whose likeliest class is the sample's."""
    rows = np.random.default_rng(0).integers(len(sample), size=(_RESAMPLES, len(sample)))
    logits = softmax(sample.scores[rows], 1)[:, None] @ sample.patch_logits[rows]
    # Given as unfamiliar, so that no list of classes is made for each resample.
    chances, _ = calibrated(softmax(logits[:, 0], 1), model, unfamiliar=True)
    return float(np.mean(chances.argmax(1) == sample.probabilities.argmax()))
