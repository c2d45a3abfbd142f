"""Calibrating an encoder's int8 form on a slide, and checking it on other patches of that slide."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

import torch
from torch import Tensor

from tpmil.features.encoder import Encoder, Patches
from tpmil.features.quantised import Observer, Quantised

SAMPLE = 40
_CHECKED = 8
TOLERANCE = 0.05
"""The most by which the checked patches' features may differ on average, relative to their size."""


def fit_int8(
    encoder: Encoder, sample: Patches, pool: Executor
) -> tuple[Tensor, Callable[[Patches], Tensor] | None]:
    """The sample's features in the encoder's own precision, and the int8 network if it passes."""

    def through(network: Callable[[Patches], Tensor], patches: Patches) -> Tensor:
        size = encoder.batch_size
        batches = (patches[start : start + size] for start in range(0, len(patches), size))
        return torch.cat(list(pool.map(network, batches)))

    fitting, checking, seen = sample[:-_CHECKED], sample[-_CHECKED:], Observer(encoder.kernel)
    known = through(partial(encoder.fused, kernel=seen), fitting)
    quantised = Quantised(encoder.steps, seen, encoder.mean, encoder.std)
    usual_error = (through(lambda p: quantised(encoder.pixels(p)), fitting) - known).mean(0)

    def int8_network(patches: Patches) -> Tensor:
        return quantised(encoder.pixels(patches)) - usual_error

    right = through(encoder, checking)
    errors = (through(int8_network, checking) - right).norm(dim=1) / right.norm(dim=1)
    return torch.cat([known, right]), int8_network if errors.mean() <= TOLERANCE else None
