"""A ResNet in 8-bit integers, fitted to the patches of one slide.

Each step's output is held as bytes q, and stands for `(q − zero) · unit`, with a unit for every
channel. oneDNN knows only one unit for a whole tensor, so the channels' own are folded into the
weights on either side.
"""

from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor

from tpmil.features import onednn
from tpmil.features.devices import cpu_has
from tpmil.features.fused import Kernel, Step, max_pool, run

_ALPHA = 0.75
"""As in SmoothQuant: how much of the spread between channels moves from outputs to weights."""


class Observer:
    """A kernel that notes each channel's largest size and its mean. Threads may share it."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._seen: dict[Step, list[Tensor]] = defaultdict(list)

    def __call__(self, step: Step, source: Tensor, shortcut: Tensor | None) -> Tensor:
        output = self._kernel(step, source, shortcut)
        places = output.permute(0, 2, 3, 1).flatten(0, 2)
        sizes = places if step.relu else places.abs()
        self._seen[step].append(torch.stack([sizes.amax(0), places[::3].mean(0)]))
        return output

    def size(self, step: Step) -> Tensor:
        return torch.stack(self._seen[step])[:, 0].amax(0).float()

    def mean(self, step: Step) -> Tensor:
        # In doubles, the sum does not depend on which thread finished first.
        return torch.stack(self._seen[step])[:, 1].double().mean(0).float()


@dataclass(frozen=True)
class _Layer:
    weight: Tensor  # int8
    scale: Tensor  # [outputs], from sums of products to the output's units
    bias: Tensor


class Quantised:
    """Gives for pixels, as bytes, what the observed kernel gave for `(pixels − mean) / std`."""

    def __init__(self, steps: list[Step], seen: Observer, mean: Tensor, std: Tensor) -> None:
        self._steps, self._mean = steps, mean
        self._units = _units(steps, seen) | {None: 1 / std.flatten()}
        self._layers = {step: self._layer(step, seen) for step in steps}
        self._packed: dict[Step, Tensor] = {}

    def __call__(self, pixels: Tensor) -> Tensor:
        # The stem pads with the zero of normalised pixels, which in bytes is the mean colour.
        (count, _, height, width), (margin, _) = pixels.shape, self._steps[0].geometry[1]
        row = self._mean.round().byte().flatten().repeat(width + 2 * margin, 1)
        padded = row.repeat(count, height + 2 * margin, 1, 1).permute(0, 3, 1, 2)
        padded[..., margin:-margin, margin:-margin] = pixels
        return run(self._steps, self._kernel, padded) * self._units[self._steps[-1]]

    def _layer(self, step: Step, seen: Observer) -> _Layer:
        assert step.conv.bias is not None
        weight = step.conv.weight.float() * self._units[step.source].view(-1, 1, 1)
        # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights overflow.
        largest = 127 if cpu_has("avx512_vnni") or cpu_has("avx_vnni") else 63
        scale = weight.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-20) / largest
        rounded = (weight / scale).round()
        if step.source:  # Make up for what rounding the weights does to a usual input.
            usual = seen.mean(step.source) / self._units[step.source]
            offset = (weight - scale * rounded).sum((2, 3)) @ usual
        else:
            offset = -(scale * rounded * self._mean).sum((1, 2, 3))
        unit = self._units[step]
        return _Layer(rounded.char(), scale.flatten() / unit, (step.conv.bias + offset) / unit)

    def _kernel(self, step: Step, source: Tensor, shortcut: Tensor | None) -> Tensor:
        layer, (stride, padding, *rest) = self._layers[step], step.geometry
        geometry = stride, padding if step.source else (0, 0), *rest
        if step not in self._packed:
            self._packed[step] = onednn.pack_int8(layer.weight, layer.scale, geometry, source)
        added = None
        if step.shortcut and shortcut is not None:
            ratio = float(self._units[step.shortcut][0] / self._units[step][0])
            added = shortcut, ratio, _zero(step.shortcut)
        weights = self._packed[step], layer.scale, layer.bias
        maps = onednn.convolve_int8(source, *weights, geometry, step.relu, _zero(step), added)
        return maps if step.source else max_pool(maps)


def _zero(step: Step) -> int:
    return 0 if step.relu else 128


def _units(steps: list[Step], seen: Observer) -> dict[Step | None, Tensor]:
    """Outputs that are added to one another must have their channels in one proportion."""
    sums: dict[Step, list[Step]] = {}
    for step in steps:
        sums[step] = sums[step.shortcut] if step.shortcut else []
        sums[step].append(step)
    units: dict[Step | None, Tensor] = {}
    for group in (group for step, group in sums.items() if step is group[0]):
        sizes = [seen.size(step) for step in group]
        readers = [step.conv.weight.abs().amax((0, 2, 3)) for step in steps if step.source in group]
        shape = _largest(sizes) ** _ALPHA / _largest(readers or [sizes[0] ** 0]) ** (1 - _ALPHA)
        for step, size in zip(group, sizes, strict=True):
            units[step] = shape * (size / shape).max().clamp_min(1e-20) / (255 - _zero(step))
    return units


def _largest(sizes: list[Tensor]) -> Tensor:
    return not_tiny(torch.stack(sizes).amax(0).float())


def not_tiny(sizes: Tensor) -> Tensor:
    """By channel, and none near zero: one that was silent in the sample may speak later."""
    return sizes.clamp_min(0.05 * sizes.mean() + 1e-20)
