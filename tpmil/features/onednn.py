"""The only calls into torch's private operators: oneDNN's fused and int8 layers.

They are what `torch.compile` would choose, without its need for a C++ compiler. The benchmark of
extraction shows what they gain, and pyproject.toml holds torch to the releases that were tested.
"""

from typing import Any

import torch
from torch import Tensor

Geometry = tuple[Any, ...]
"""A convolution's stride, padding, dilation and groups."""

_NO_ZERO_POINTS = torch.zeros(1, dtype=torch.int64)


def pack_float(weight: Tensor, geometry: Geometry, source: Tensor) -> Tensor:
    """The weights in the layout that is best for inputs of this size."""
    stride, padding, *rest = geometry
    return torch.ops.mkldnn._reorder_convolution_weight(
        weight, padding, stride, *rest, source.shape
    )


def convolve_float(
    source: Tensor,
    packed: Tensor,
    bias: Tensor | None,
    geometry: Geometry,
    relu: bool,
    shortcut: Tensor | None,
) -> Tensor:
    """`relu(conv(source) + shortcut)`, which overwrites `shortcut`."""
    ops, (stride, padding, *rest) = torch.ops.mkldnn, geometry
    layer = source, packed, bias, padding, stride, *rest
    if shortcut is not None:
        return ops._convolution_pointwise_.binary(shortcut, *layer, "add", 1.0, "relu", [], "")
    return ops._convolution_pointwise(*layer, "relu" if relu else "none", [], "")


def pack_int8(weight: Tensor, scale: Tensor, geometry: Geometry, source: Tensor) -> Tensor:
    return torch.ops.onednn.qconv_prepack(weight, scale, 1.0, 0, *geometry, source.shape)


def convolve_int8(
    source: Tensor,
    packed: Tensor,
    scale: Tensor,
    bias: Tensor,
    geometry: Geometry,
    relu: bool,
    zero: int,
    shortcut: tuple[Tensor, float, int] | None,
) -> Tensor:
    """The same in bytes. `zero` is the output's zero point; `shortcut` has its unit and its own."""
    convolve = torch.ops.onednn.qconv2d_pointwise
    inputs = source, 1.0, 0, packed, scale, _NO_ZERO_POINTS
    output = bias, *geometry, 1.0, zero, None
    if shortcut is None:
        return convolve(*inputs, *output, "relu" if relu else "none", [], "")
    return convolve.binary(*inputs, shortcut[0], *output, *shortcut[1:], "sum", 1.0, "relu", [], "")


def pack_linear_int8(weight: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(weight, None)


def multiply_int8(rows: Tensor, packed: Tensor, scale: Tensor) -> Tensor:
    """`rows @ weight.T * scale` in fp32, for rows of bytes."""
    inputs = rows, 1.0, 0, packed, scale, _NO_ZERO_POINTS
    return torch.ops.onednn.qlinear_pointwise(*inputs, None, 1.0, 0, torch.float32, "none", [], "")
