"""What the training loop needs of a method: a network, and its loss on one slide."""

from dataclasses import dataclass

from torch import Tensor, nn

from tpmil.model.network import Network
from tpmil.training.methods import Method


@dataclass(frozen=True)
class Sample:
    """M patches of one slide. Each stands for exp(`log_weights` [M]) of the slide's patches."""

    features: Tensor
    log_weights: Tensor | float = 0.0


@dataclass(frozen=True)
class Loss:
    """`logits` [K] are the slide's. `suspects` index the patches that are worth another look."""

    value: Tensor
    logits: Tensor
    suspects: Tensor | None = None


class Objective(nn.Module):
    """Subclasses define `forward(sample, label) -> Loss`.

    `normal` is the index of the class without tumour. The loop counts `steps_taken`.
    """

    steps_taken = 0

    def __init__(self, method: Method, width: int, classes: int, normal: int | None) -> None:
        super().__init__()
        self.method, self.classes, self.normal = method, classes, normal
        prototypes = classes + (normal is None) if method.has_prototypes else 0
        self.network = Network(width, classes, prototypes)

    def weights(self) -> dict[str, Tensor]:
        """The network's weights, as a checkpoint keeps them."""
        return self.network.state_dict()

    def prototype_of(self, label: int) -> int:
        """The normal class has the negative prototype, which comes last, so later ones move up."""
        if label == self.normal:
            return len(self.network.prototypes) - 1
        return label - (self.normal is not None and label > self.normal)

    def squared_distances(self, projected: Tensor) -> Tensor:
        """[M, P], from each patch to each prototype."""
        prototypes = self.network.prototypes
        squared = prototypes.square().sum(1).addmm(projected, prototypes.T, alpha=-2)
        return squared + projected.square().sum(1, keepdim=True)


def soft_labels(share: Tensor, own: int, prototypes: int) -> Tensor:
    """y [M, P]: `share` [M] on the prototype `own`, and the rest on negative."""
    labels = share.new_zeros(len(share), prototypes)
    labels[:, own] = share
    labels[:, -1] = 1 - labels[:, :-1].sum(1)
    return labels
