"""The TPMIL network: gated attention over patches, and prototypes in the same space."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


@dataclass(frozen=True)
class Output:
    logits: Tensor  # [K], the slide's
    scores: Tensor  # [M], attention before the softmax
    projected: Tensor  # [M, H]


class Network(nn.Module):
    """For features f [M, D]:

        h = ReLU(W·(f − mean)/std)                 [M, H]
        s = w·(tanh(V·h) ⊙ sigmoid(U·h))           [M]
        logits = C·Σ softmax(s)·h                  [K]

    `prototypes` is [P, H], the negative one last; P is 0 for a method without prototypes.
    `mean` and `std` are 0 and 1 unless training standardises the features.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, width: int, classes: int, prototypes: int, hidden: int = 512, gate: int = 256
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))
        self.projector = nn.Linear(width, hidden)
        self.dropout = nn.Dropout(0.25)
        self.attention_v = nn.Linear(hidden, gate)
        self.attention_u = nn.Linear(hidden, gate)
        self.attention_w = nn.Linear(gate, 1)
        self.classifier = nn.Linear(hidden, classes)
        self.prototypes = nn.Parameter(0.1 * torch.randn(prototypes, hidden))

    def forward(self, features: Tensor) -> Output:
        projected = self.project(features)
        scores = self.score(projected)
        return Output(self.classifier(scores.softmax(0) @ projected), scores, projected)

    def project(self, features: Tensor) -> Tensor:
        return self.dropout(self.before_relu(features).relu())

    def before_relu(self, features: Tensor) -> Tensor:
        return self.projector((features - self.mean) / self.std)

    def score(self, projected: Tensor) -> Tensor:
        gated = self.attention_v(projected).tanh() * self.attention_u(projected).sigmoid()
        return self.attention_w(gated).squeeze(1)

    def distances(self, projected: Tensor) -> Tensor:
        """Euclidean distance [M, P] from each patch to each prototype."""
        return torch.cdist(projected, self.prototypes)


def floored[Spread: (Tensor, NDArray[np.float64])](std: Spread) -> Spread:
    """A feature that hardly varied in training must not drown the others when at last it does."""
    return std.clip(min=0.05 * float(std.mean()) or 1.0)


class MapNetwork(Network):
    """Prototypes alone: it has no classes, and all patches score alike.

    Its projection is linear, except on axes whose `floor` is 0. Those are a trained network's.
    """

    floor: Tensor

    def __init__(self, width: int, prototypes: int, hidden: int) -> None:
        with warnings.catch_warnings(action="ignore"):  # Torch warns of layers that have no size.
            super().__init__(width, 0, prototypes, hidden, gate=0)
        self.eval().requires_grad_(False)
        self.projector.bias.zero_()
        self.register_buffer("floor", torch.full([hidden], torch.finfo().min))

    @classmethod
    def of(cls, mean: Tensor, std: Tensor, projection: Tensor, prototypes: Tensor) -> "MapNetwork":
        """`projection` is [H, D] and `prototypes` [P, H]."""
        network = cls(len(mean), *prototypes.shape)
        network.attention_w.bias.zero_()
        network.mean.copy_(mean)
        network.std.copy_(std)
        network.projector.weight.copy_(projection)
        network.prototypes.copy_(prototypes)
        return network

    def project(self, features: Tensor) -> Tensor:
        return self.before_relu(features).clamp_min(self.floor)
