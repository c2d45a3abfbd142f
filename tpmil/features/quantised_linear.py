"""A ViT's linear layers in 8-bit integers, fitted to the patches of one slide.

Tokens differ too much in size to share a scale, so each is spread over 0 to 255 as it comes, and
stands for `low + q · step`. Before that, each channel is centred on its mean in the slide and
divided by a unit, which the weights make up for.
"""

import threading

import torch
from torch import Tensor, nn

from tpmil.features import onednn
from tpmil.features.quantised import not_tiny


class ObservedLinear(nn.Module):
    """The layer, noting the mean and the mean square of each input. Threads may share it."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        # In doubles, it hardly matters to the sums which thread finished first.
        self._sums = torch.zeros(2, layer.in_features, dtype=torch.float64)
        self._count, self._lock = 0, threading.Lock()

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, 1).float()
        sums = torch.stack([rows.sum(0), rows.square().sum(0)])
        with self._lock:
            self._sums += sums
            self._count += len(rows)
        return self.layer(tokens)

    def mean_and_deviation(self) -> tuple[Tensor, Tensor]:
        mean, square = self._sums / self._count
        return mean.float(), (square - mean**2).clamp_min(0).sqrt().float()


class QuantisedLinear(nn.Module):
    """Gives nearly what the observed layer gives for tokens, [B, T, inputs].

    The first `exact` tokens, the class token and the registers, go through that layer itself.
    Their errors would reach the features whole, while attention averages those of the others.
    """

    def __init__(self, seen: ObservedLinear, exact: int) -> None:
        super().__init__()
        self._layer, self._exact = seen.layer, exact
        weight, (mean, deviation) = seen.layer.weight.float(), seen.mean_and_deviation()
        # As in SmoothQuant, inputs and weights each take half of the spread between channels.
        unit = (not_tiny(deviation) / not_tiny(weight.square().sum(0).sqrt())).sqrt()
        self._gain, self._shift = 1 / unit, -mean / unit
        rounded, self._scale = _rounded(weight * unit)
        self._packed = onednn.pack_linear_int8(rounded.char())
        bias = weight @ mean + (0 if seen.layer.bias is None else seen.layer.bias)
        self._offsets = torch.stack([rounded.sum(1) * self._scale, bias])

    def forward(self, tokens: Tensor) -> Tensor:
        exact = self._layer(tokens[:, : self._exact])
        if tokens.shape[1] <= self._exact:
            return exact
        rows = torch.addcmul(self._shift, tokens.flatten(0, 1), self._gain)
        low = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - low).clamp_min_(1e-20) / 255
        # Conversion rounds down, and takes a third of the time by way of 32 bits.
        levels = rows.sub_(low - step / 2).mul_(1 / step).int().byte()
        output = onednn.multiply_int8(levels, self._packed, self._scale).mul_(step)
        output.addmm_(torch.cat([low, torch.ones_like(low)], 1), self._offsets)
        output = output.unflatten(0, tokens.shape[:2]).to(exact.dtype)
        output[:, : self._exact] = exact
        return output


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers, and each output's scale for them.

    Without VNNI, the products of two neighbouring weights with bytes are summed in 16 bits. That
    cannot overflow while the two add up to at most 128, which costs less than giving up a bit.
    """
    pairs = weight.unfold(1, 2, 2).sum(2)
    scale = torch.maximum(weight.abs().amax(1), pairs.abs().amax(1)).clamp_min(1e-20) / 127
    return (weight / scale[:, None]).round(), scale
