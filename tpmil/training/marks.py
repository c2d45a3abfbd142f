"""The marked patches that join every step of training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tpmil.cohort.members import FeatureReader, LabelledSlide
from tpmil.subsets import even_shares

PER_STEP = 32
_PER_PROTOTYPE = 4096  # A run draws no more than a few times as many.


class MarkedPatches:
    """Those of `members` and of no other slide, in memory.

    A large outline must not drown a small one, so slides give equally many as far as they can.
    """

    def __init__(
        self,
        members: Sequence[LabelledSlide],
        read: FeatureReader,
        rng: np.random.Generator,
        device: str,
    ) -> None:
        features, prototypes = [], list[int]()
        for prototype in sorted({each for member in members for each in member.marks}):
            marked = [member for member in members if prototype in member.marks]
            shares = even_shares([len(m.marks[prototype]) for m in marked], _PER_PROTOTYPE)
            for member, share in zip(marked, shares, strict=True):
                features.append(read(member, rng.permutation(member.marks[prototype])[:share]))
                prototypes += [prototype] * share
        self._features = torch.cat(features).to(device)
        self._prototypes = torch.tensor(prototypes, device=device)
        weights = 1 / np.bincount(prototypes)[prototypes]
        self._chances = weights / weights.sum()

    def draw(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Features [PER_STEP, D] and their prototypes, of which each is as likely as any other."""
        rows = rng.choice(len(self._chances), PER_STEP, p=self._chances)
        return self._features[rows], self._prototypes[rows]
