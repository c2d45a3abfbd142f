"""Is a slide like those that the model learnt from?"""

import torch
from torch import Tensor

from tpmil.subsets import every_nth

# A median needs no more patches than this, and a slide may have fifty times as many.
_SAMPLE = 2048


def ood_score(features: Tensor, reference: Tensor, spread: Tensor) -> float:
    """The median distance from a slide's patches [M, D] to the nearest reference patch [R, D].

    Distances are between standardised features. The mean cancels; `spread` [D] is the deviation.
    """
    sample = features[every_nth(len(features), _SAMPLE)]
    centre = reference.mean(0)  # Only so that large offsets cost no precision.
    distances = torch.cdist((sample - centre) / spread, (reference - centre) / spread)
    return float(distances.amin(1).median())
