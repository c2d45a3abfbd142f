"""The prototype losses, for one bag of M patches, P prototypes and a hidden width H.

`scores` [M] is attention before the softmax and `squared` [M, P] the squared distances to the
prototypes. `own` is the prototype of the slide's class, or None for a normal slide.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import kl_div


def paper_loss(scores: Tensor, squared: Tensor, own: int | None) -> Tensor:
    """KL(y ‖ softmax(−d)), where y gives a patch's scaled attention to the slide's class."""
    labels = soft_labels(min_max(scores.detach()), own, squared.shape[1])
    distances = squared.clamp_min(1e-12).sqrt()
    return kl_div((-distances).log_softmax(1), labels, reduction="batchmean")


def tpmil_loss(
    scores: Tensor, squared: Tensor, own: int | None, classes: int, width: int
) -> Tensor:
    """KL(y ‖ softmax(z)) + Σ y·d²/H, where z = −d²/√H and y is made from a = 0.3·A + 0.7·B."""
    logits = -squared / math.sqrt(width)
    with torch.no_grad():
        share = 0.3 * attention_opinion(scores) + 0.7 * prototype_opinion(logits, own or 0, classes)
        labels = soft_labels(share, own, squared.shape[1])
    pull = (labels * squared).sum() / (len(labels) * width)
    return kl_div(logits.log_softmax(1), labels, reduction="batchmean") + pull


def soft_labels(share: Tensor, own: int | None, prototypes: int) -> Tensor:
    """y [M, P]: `share` on the slide's class, and the rest on negative, which comes last."""
    labels = share.new_zeros(len(share), prototypes)
    if own is not None:
        labels[:, own] = share
    labels[:, -1] = 1 - labels.sum(1)
    return labels


def min_max(scores: Tensor) -> Tensor:
    """Scores from 0 to 1. Where all are equal, as in a bag of one, all carry the label: 1."""
    low, high = scores.aminmax()
    return 1 - (high - scores) / (high - low).clamp_min(1e-12)


def attention_opinion(scores: Tensor) -> Tensor:
    """A = sigmoid(12·(s − t)), where two-means puts t between the low and the high scores s."""
    scaled = min_max(scores)
    threshold = scaled.mean()
    for _ in range(5):
        high = scaled >= threshold
        sides = torch.stack([high, ~high]).float()
        threshold = (sides @ scaled / sides.sum(1).clamp_min(1)).mean()
    return torch.sigmoid(12 * (scaled - threshold))


def prototype_opinion(logits: Tensor, own: int, classes: int) -> Tensor:
    """B = sigmoid(z_own − z_negative − ln γ), with γ = 0.4 + 0.6/K.

    As 1/K < γ < 1, tissue found under one label drifts to that label's prototype, and tissue
    found under all K drifts to negative.
    """
    return torch.sigmoid(logits[:, own] - logits[:, -1] - math.log(0.4 + 0.6 / classes))
