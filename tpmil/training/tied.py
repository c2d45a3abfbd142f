"""The default method's loss, in which the prototypes that draw the map also give the verdict."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from tpmil.features.devices import fastest_dtype
from tpmil.training.objective import Loss, Objective, Sample, soft_labels

PATCH_WEIGHT = 3
MARK_NOISE = 2  # In standard deviations of each feature.
SUSPECT_EVERY = 9  # One patch in nine is a suspect: 32 of a step's 256 drawn and 32 remembered.


class TiedObjective(Objective):
    """For M patches h [M, H] at squared distances d² [M, P] from the prototypes, z = −d²/√H:

        loss = CE(Σ attention·z, label) + Σ weight·(3·CE(z, y) + y·d²/H)

    The suspects are the patches furthest from the negative prototype. They get extra weight, and
    `patch_labels` makes y. `slide_spread` [D] is how much the slides' standardised means vary.
    `scarcity` rises from 0 to 1 as the cohort has fewer patches.
    """

    slide_spread: Tensor | float = 0.0
    scarcity = 0.0

    def forward(self, sample: Sample, label: int) -> Loss:
        network, device = self.network, sample.features.device
        dtype = fastest_dtype(device, torch.bfloat16)
        with torch.autocast(device.type, dtype, self.method.half_precision and dtype.itemsize == 2):
            hidden = network.before_relu(sample.features).float()
            kept, refined = self._dropout_mask(hidden), hidden.relu()
            judged = thinned = kept * refined
            # A cohort that trains on after its map has settled would learn its slides by heart.
            if self.training and self.steps_taken >= self.method.settling_steps:
                judged = kept * (hidden + self._shift()).relu()
            scores = network.score(judged).float()
        logits = linear((scores + sample.log_weights).softmax(0) @ judged, *self._classifier())
        target = torch.tensor(label, device=device)
        loss = cross_entropy(logits, target, label_smoothing=self.method.label_smoothing)
        # Without dropout, whose noise would outweigh the differences between patches.
        remoteness = (refined.detach() - network.prototypes[-1].detach()).square().sum(1)
        suspects = remoteness.topk(max(1, len(refined) // SUSPECT_EVERY)).indices
        if self.training:  # The patch labels are the model's own, so they cannot validate it.
            loss = loss + self.patch_loss(thinned, suspects, label)
        return Loss(loss, logits, suspects)

    def weights(self) -> dict[str, Tensor]:
        weight, bias = (part.detach() for part in self._classifier())
        return super().weights() | {"classifier.weight": weight, "classifier.bias": bias}

    def patch_loss(self, refined: Tensor, suspects: Tensor, label: int) -> Tensor:
        (count, width), method = refined.shape, self.method
        squared = self.squared_distances(refined)
        logits = -squared / math.sqrt(width)
        is_suspect = refined.new_zeros(count).index_fill_(0, suspects, 1)
        labels = self.patch_labels(logits.detach(), is_suspect, label)
        extra = method.suspect_weight
        weights = (1 - extra) / count + is_suspect * (extra / len(suspects))
        # Only a normal slide's patch labels are certain.
        is_certain = label == self.normal and not self._is_searching
        weight = PATCH_WEIGHT * (method.normal_weight if is_certain else 1)
        # Cross-entropy sees only differences, so the pull keeps the prototypes among their patches.
        pull = (labels * squared).sum(1) / width
        return (weight * cross_entropy(logits, labels, reduction="none") + pull) @ weights

    def marked_loss(self, features: Tensor, prototypes: Tensor) -> Tensor:
        """For patches [N, D] whose `prototypes` [N] are known.

        They are few and seen again and again, so noise keeps them from being learnt by heart.
        """
        noise = MARK_NOISE * self.network.std * torch.randn_like(features)
        hidden = self.network.before_relu(features + noise)
        squared = self.squared_distances(self._dropout_mask(hidden) * hidden.relu())
        return cross_entropy(-squared / math.sqrt(hidden.shape[1]), prototypes)

    def patch_labels(self, logits: Tensor, is_suspect: Tensor, label: int) -> Tensor:
        """y gives the slide's class sigmoid(z_own − z_negative − ln γ).

        As 1/K < γ < 1, tissue found under one label drifts to that label's prototype, and tissue
        found under all K drifts to negative. The suspects' floor starts that drift for rare tissue.
        With few patches and classes, tissue is often under one label by chance, so γ is higher.
        """
        own = self.prototype_of(label)
        gamma = 0.4 + 0.6 / self.classes + 0.5 * (self.scarcity / self.classes) ** 2
        share = torch.sigmoid(logits[:, own] - logits[:, -1] - math.log(gamma))
        floor = self.method.floor * (1 if self._is_searching else is_suspect)
        return soft_labels(share + floor * (1 - share), own, logits.shape[1])

    @property
    def _is_searching(self) -> bool:
        """At first every patch gets a floor, which normal slides take back from normal tissue.

        With a floor for suspects alone, a few odd normal patches can stay the suspects for good,
        and a tumour of one patch in a thousand is never noticed.
        """
        return self.normal is not None and self.steps_taken < self.method.search_steps

    def _classifier(self) -> tuple[Tensor, Tensor]:
        """The classes' z as a linear layer: −|h − p|² is 2·p·h − |p|², less what all share."""
        prototypes = self.network.prototypes
        own = torch.stack([prototypes[self.prototype_of(k)] for k in range(self.classes)])
        scale = math.sqrt(own.shape[1])
        return 2 * own / scale, -own.square().sum(1) / scale

    def _dropout_mask(self, hidden: Tensor) -> Tensor | float:
        """One mask for both losses. On a CPU, torch's own dropout takes three times as long."""
        rate = self.network.dropout.p
        return torch.rand_like(hidden).ge_(rate).div_(1 - rate) if self.training else 1.0

    def _shift(self) -> Tensor:
        """One random step [H] for the whole bag, so that a slide cannot be learnt by its stain.

        The patch loss does not see it, or it would teach that tumour and normal tissue overlap.
        """
        step = self.method.bag_shift * self.slide_spread * torch.randn_like(self.network.mean)
        return linear(step, self.network.projector.weight)
