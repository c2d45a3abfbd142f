"""What each method minimises on one slide."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from tpmil.model.network import Network, Output
from tpmil.training.loss import paper_loss, tpmil_loss
from tpmil.training.methods import Method

_CLAM_PATCHES = 8


class Objective(nn.Module):
    """A network with its method's loss. `normal` is the index of the class without tumour."""

    def __init__(self, method: Method, width: int, classes: int, normal: int | None) -> None:
        super().__init__()
        self.method, self.classes, self.normal = method, classes, normal
        prototypes = classes + (normal is None) if method.has_prototypes else 0
        self.network = Network(width, classes, prototypes)
        if method.name == "clam":
            # One two-way patch classifier per class. Only training uses them.
            self.clusters = nn.Linear(self.network.projector.out_features, 2 * classes)

    def forward(self, features: Tensor, label: int, shift: float = 0) -> tuple[Tensor, Tensor]:
        """The loss, and the slide's logits [K]."""
        output = self._shifted(features, shift) if shift else self.network(features)
        target = torch.tensor(label, device=features.device)
        loss = cross_entropy(output.logits, target, label_smoothing=self.method.label_smoothing)
        if self.method.has_prototypes:
            loss = loss + self._prototype_loss(output, label)
        elif self.method.name == "clam" and self.training:  # CLAM validates on the slide alone.
            loss = 0.7 * loss + 0.3 * self._clustering_loss(output, label)
        return loss, output.logits

    def _shifted(self, features: Tensor, shift: float) -> Output:
        """The slide's answer once all its patches have moved by one random step, as with a stain.

        A slide can then not be learnt by its own offset. The prototypes get the patches unmoved,
        or they would be taught that tumour and normal tissue overlap.
        """
        network, lost = self.network, self.network.dropout.p
        hidden = network.before_relu(features)
        step = network.projector.weight @ (shift * torch.randn_like(network.mean))
        kept = torch.rand_like(hidden).ge_(lost).div_(1 - lost)  # One dropout for both.
        output = network.attend(kept * (hidden + step).relu())
        return Output(output.logits, output.scores, kept * hidden.relu())

    def _prototype_loss(self, output: Output, label: int) -> Tensor:
        patches, prototypes = output.projected, self.network.prototypes
        squared = torch.addmm(prototypes.square().sum(1), patches, prototypes.T, alpha=-2)
        squared = squared + patches.square().sum(1, keepdim=True)
        # The normal class has no prototype, so the classes after it move up by one.
        after_normal = self.normal is not None and label > self.normal
        own = None if label == self.normal else label - after_normal
        if self.method.name == "paper":
            return paper_loss(output.scores, squared, own)
        return tpmil_loss(output.scores, squared, own, self.classes, patches.shape[1])

    def _clustering_loss(self, output: Output, label: int) -> Tensor:
        """Lu et al. (2021): the most attended patches are evidence of the slide's class, and the
        least attended are not. Among subtypes, the most attended are evidence of no other class.
        """
        count = min(_CLAM_PATCHES, len(output.scores) // 2)
        if not count:
            return output.scores.new_zeros(())
        order = output.scores.argsort(descending=True)
        chosen = output.projected[torch.cat([order[:count], order[-count:]])]
        logits = self.clusters(chosen).view(2 * count, self.classes, 2)
        is_top = (torch.arange(2 * count, device=logits.device) < count).long()
        losses = [smooth_svm_loss(logits[:, label], is_top)]
        if self.normal is None:
            others = (other for other in range(self.classes) if other != label)
            losses += [smooth_svm_loss(logits[:count, other], is_top[count:]) for other in others]
        return torch.stack(losses).mean()


def smooth_svm_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """ln Σⱼ exp([j ≠ y] + zⱼ − z_y): the hinge loss made smooth, at margin 1 and temperature 1."""
    return cross_entropy(logits - one_hot(targets, logits.shape[1]), targets)
