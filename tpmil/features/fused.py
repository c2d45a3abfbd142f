"""A plain ResNet on an x86 CPU: each convolution, with its shortcut and ReLU, is one oneDNN call.

That saves the passes over memory between them, and repacking the weights on every call.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tpmil.features import onednn
from tpmil.features.devices import is_x86

_PLAIN = {
    *("ResNet", "BasicBlock", "Bottleneck", "SelectAdaptivePool2d", "AdaptiveAvgPool2d", "Flatten"),
    *("Sequential", "Conv2d", "ReLU", "MaxPool2d", "Identity"),
}


@dataclass(frozen=True, eq=False)
class Step:
    """`relu(conv(source) + shortcut)`, where both are earlier steps.

    The stem has no source, and its output is max-pooled.
    """

    conv: nn.Conv2d
    source: "Step | None" = None
    shortcut: "Step | None" = None
    relu: bool = True

    @property
    def geometry(self) -> onednn.Geometry:
        return self.conv.stride, self.conv.padding, self.conv.dilation, self.conv.groups


Kernel = Callable[[Step, Tensor, Tensor | None], Tensor]
"""Computes a step from its source's and its shortcut's output, and may overwrite the second."""


def steps_of(network: Any, stages: int) -> list[Step]:
    """The first `stages` of a ResNet whose BatchNorm is folded. Any other network has no steps."""
    plain = {type(layer).__name__ for layer in network.modules()} <= _PLAIN
    if not (plain and is_x86() and type(network.conv1) is nn.Conv2d):
        return []
    if any(conv.groups > 1 for conv in network.modules() if isinstance(conv, nn.Conv2d)):
        return []
    steps = [Step(network.conv1)]
    for stage in (network.layer1, network.layer2, network.layer3, network.layer4)[:stages]:
        for block in stage:
            source = shortcut = steps[-1]
            if block.downsample:
                steps.append(shortcut := Step(_convs(block.downsample)[0], source, relu=False))
            *inner, last = _convs(block)
            for conv in inner:
                steps.append(source := Step(conv, source))
            steps.append(Step(last, source, shortcut))
    return steps


def run(steps: list[Step], kernel: Kernel, pixels: Tensor) -> Tensor:
    """The last step's output, averaged over the picture: [B, D]."""
    outputs: dict[Step | None, Tensor] = {None: pixels}
    for step in steps:
        shortcut = outputs[step.shortcut] if step.shortcut else None
        output = kernel(step, outputs[step.source], shortcut)
        if step.shortcut:  # The block ends here, and what it no longer needs would crowd the cache.
            outputs.clear()
        outputs[step] = output
    return output.float().mean((2, 3))


class FloatKernel:
    """In the precision of the convolutions' own weights."""

    def __init__(self) -> None:
        self._packed: dict[Step, Tensor] = {}

    def __call__(self, step: Step, source: Tensor, shortcut: Tensor | None) -> Tensor:
        weight, bias = step.conv.weight, step.conv.bias
        if step not in self._packed:
            self._packed[step] = onednn.pack_float(weight, step.geometry, source)
        output = onednn.convolve_float(
            source.to(weight.dtype), self._packed[step], bias, step.geometry, step.relu, shortcut
        )
        return output if step.source else max_pool(output)


def max_pool(maps: Tensor) -> Tensor:
    """3 × 3 at stride 2, over rows and then columns. Torch's own also works out where each was."""
    for _ in range(2):
        odd, pooled = maps[:, :, 1::2], maps[:, :, ::2].clone()
        for rows in pooled[:, :, : odd.shape[2]], pooled[:, :, 1:]:
            torch.maximum(rows, odd[:, :, : rows.shape[2]], out=rows)
        maps = pooled.transpose(2, 3)
    return maps.contiguous(memory_format=torch.channels_last)


def _convs(module: nn.Module) -> list[nn.Conv2d]:
    return [layer for layer in module.children() if isinstance(layer, nn.Conv2d)]
