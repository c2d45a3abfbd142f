"""The losses of TPMIL, ABMIL and CLAM as they were published. They take whole slides."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div, one_hot

from tpmil.model.network import Output
from tpmil.training.methods import Method
from tpmil.training.objective import Loss, Objective, Sample, soft_labels

_CLAM_PATCHES = 8


class PublishedObjective(Objective):
    def __init__(self, method: Method, width: int, classes: int, normal: int | None) -> None:
        super().__init__(method, width, classes, normal)
        if method.name == "clam":
            # One two-way patch classifier per class. Only training uses them.
            self.clusters = nn.Linear(self.network.projector.out_features, 2 * classes)

    def forward(self, sample: Sample, label: int) -> Loss:
        output = self.network(sample.features)
        loss = cross_entropy(output.logits, torch.tensor(label, device=output.logits.device))
        if self.method.name == "paper":
            squared = self.squared_distances(output.projected)
            loss = loss + paper_loss(output.scores, squared, self.prototype_of(label))
        elif self.method.name == "clam" and self.training:  # CLAM validates on the slide alone.
            loss = 0.7 * loss + 0.3 * self._clustering_loss(output, label)
        return Loss(loss, output.logits)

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


def paper_loss(scores: Tensor, squared: Tensor, own: int) -> Tensor:
    """KL(y ‖ softmax(−d)), where y gives a patch's scaled attention to the prototype `own`.

    `scores` [M] is attention before the softmax, and `squared` [M, P] is d².
    """
    labels = soft_labels(min_max(scores.detach()), own, squared.shape[1])
    distances = squared.clamp_min(1e-12).sqrt()
    return kl_div((-distances).log_softmax(1), labels, reduction="batchmean")


def min_max(scores: Tensor) -> Tensor:
    """Scores from 0 to 1. Where all are equal, as in a bag of one, all carry the label: 1."""
    low, high = scores.aminmax()
    return 1 - (high - scores) / (high - low).clamp_min(1e-12)
