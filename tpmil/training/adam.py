"""Torch's fused Adam, without `torch.optim`, whose bookkeeping is a tenth of a step on one bag."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tpmil.training.methods import WEIGHT_DECAY


class Adam:
    """`groups` are weights with their learning rates. `state` is all that a resumed run needs."""

    def __init__(self, groups: Sequence[tuple[Sequence[Tensor], float]]) -> None:
        self._groups = groups
        self._weights = [weight for weights, _ in self._groups for weight in weights]
        self.state = {
            "means": [torch.zeros_like(weight) for weight in self._weights],
            "squares": [torch.zeros_like(weight) for weight in self._weights],
            "steps": [self._weights[0].new_zeros(())],
        }

    def step(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        means, squares, (steps,) = self.state.values()
        steps += 1
        done = 0
        with torch.no_grad():
            for weights, rate in self._groups:
                part = slice(done, done := done + len(weights))
                torch._fused_adam_(
                    list(weights),
                    [gradient.contiguous() for gradient in gradients[part]],
                    means[part],
                    squares[part],
                    [],
                    [steps] * len(weights),
                    lr=rate,
                    beta1=0.9,
                    beta2=0.999,
                    weight_decay=WEIGHT_DECAY,
                    eps=1e-8,
                    amsgrad=False,
                    maximize=False,
                )

    def load(self, state: dict[str, list[Tensor]]) -> None:
        for name, tensors in self.state.items():
            torch._foreach_copy_(tensors, state[name])
