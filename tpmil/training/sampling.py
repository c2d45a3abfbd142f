"""Which slides an epoch sees, and which of a slide's patches a step sees."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tpmil.cohort.members import LARGE_BAG, FeatureReader, LabelledSlide, Rows
from tpmil.training.methods import Method
from tpmil.training.objective import Sample

_NONE: Rows = np.empty(0, np.int64)


def draw_evenly(
    members: Sequence[LabelledSlide], count: int, rng: np.random.Generator
) -> list[LabelledSlide]:
    """An epoch's slides, drawn so that every class is as likely as any other."""
    sizes = Counter(member.label for member in members)
    chances = [1 / (sizes[member.label] * len(sizes)) for member in members]
    return [members[index] for index in rng.choice(len(members), count, p=chances)]


def step_size(member: LabelledSlide, method: Method) -> int:
    """At most half of the slide, so that a small one is not learnt by heart."""
    return min(method.step_patches, max(4, member.patches // 2))


class PatchSampler:
    """Draws random patches, and adds some that the slide remembers from earlier steps.

    Most random samples miss a small deposit. Once one has held it, the memory brings it back.
    """

    def __init__(self, method: Method, read: FeatureReader, device: str) -> None:
        self._method, self._read, self._device = method, read, device
        self._rows = _NONE  # Those of the last sample, if its slide has a memory.
        self.memories: dict[str, Rows] = {}

    def for_training(self, member: LabelledSlide, rng: np.random.Generator) -> Sample:
        return self._sample(member, step_size(member, self._method), self._method.memory // 2, rng)

    def for_validation(self, member: LabelledSlide, rng: np.random.Generator) -> Sample:
        return self._sample(member, LARGE_BAG, self._method.memory, rng)

    def remember(self, member: LabelledSlide, suspects: Tensor | None) -> None:
        """Keep the last sample's chief suspects, and then the older ones that it did not see."""
        if len(self._rows) and suspects is not None:
            chief = self._rows[suspects[: self._method.memory // 2].tolist()]
            older = self.memories.get(member.slide_id, _NONE)
            unseen = older[~np.isin(older, self._rows)]
            self.memories[member.slide_id] = np.concatenate([chief, unseen])[: self._method.memory]

    def _sample(
        self, member: LabelledSlide, count: int, recall: int, rng: np.random.Generator
    ) -> Sample:
        self._rows = _NONE
        if not self._method.step_patches:
            return Sample(self._read(member, device=self._device))
        drawn = member.draw(count, rng)
        if member.patches <= 2 * self._method.step_patches:
            return Sample(self._read(member, drawn, self._device))
        recalled = rng.permutation(self.memories.get(member.slide_id, _NONE))[:recall]
        self._rows = np.concatenate([recalled, drawn[~np.isin(drawn, recalled)]])
        # A drawn patch stands for many and a recalled one for itself. Otherwise the verdict would
        # be trained on slides far richer in tumour than those that it will judge.
        log_weights = torch.full([len(self._rows)], math.log(member.patches / len(drawn)))
        log_weights[: len(recalled)] = 0
        return Sample(self._read(member, self._rows, self._device), log_weights.to(self._device))
