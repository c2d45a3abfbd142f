"""Calibrating an encoder's int8 form on a slide, and checking it on other patches of that slide."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

import torch
from torch import Tensor, nn

from tpmil.features.encoder import Encoder, Patches
from tpmil.features.quantised import Observer, Quantised
from tpmil.features.quantised_linear import ObservedLinear, QuantisedLinear

SAMPLE = 40
_CHECKED = 8
TOLERANCE = 0.05
"""The most by which the checked patches' features may differ on average, relative to their size."""

Network = Callable[[Patches], Tensor]
_Through = Callable[[Network, Patches], Tensor]


def fit_int8(encoder: Encoder, sample: Patches, pool: Executor) -> tuple[Tensor, Network | None]:
    """The sample's features in the encoder's own precision, and the int8 network if it passes."""

    def through(network: Network, patches: Patches) -> Tensor:
        size = encoder.batch_size
        batches = (patches[start : start + size] for start in range(0, len(patches), size))
        return torch.cat(list(pool.map(network, batches)))

    fitting, checking = sample[:-_CHECKED], sample[-_CHECKED:]
    known, int8_network = (_fit_resnet if encoder.steps else _fit_vit)(encoder, fitting, through)
    right = through(encoder, checking)
    errors = relative_errors(through(int8_network, checking), right)
    return torch.cat([known, right]), int8_network if errors.mean() <= TOLERANCE else None


def relative_errors(features: Tensor, right: Tensor) -> Tensor:
    return (features - right).norm(dim=1) / right.norm(dim=1)


def _fit_resnet(encoder: Encoder, patches: Patches, through: _Through) -> tuple[Tensor, Network]:
    seen = Observer(encoder.kernel)
    known = through(partial(encoder.fused, kernel=seen), patches)
    quantised = Quantised(encoder.steps, seen, encoder.mean, encoder.std)
    usual_error = (through(lambda p: quantised(encoder.pixels(p)), patches) - known).mean(0)
    return known, lambda p: quantised(encoder.pixels(p)) - usual_error


def _fit_vit(encoder: Encoder, patches: Patches, through: _Through) -> tuple[Tensor, Network]:
    observed = encoder.with_layers(nn.Linear, ObservedLinear)
    known = through(observed, patches)
    quantise = partial(QuantisedLinear, exact=encoder.prefix_tokens)
    return known, observed.with_layers(ObservedLinear, quantise)
