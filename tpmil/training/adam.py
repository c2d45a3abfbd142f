"""The steps of `torch.optim.Adam`, without the class: making one imports torch's compiler, which
takes over a second in every worker.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from tpmil.training.methods import WEIGHT_DECAY


class Adam:
    """`groups` are weights with their learning rates. `state` is all that a resumed run needs."""

    def __init__(self, groups: Sequence[tuple[Sequence[Tensor], float]]) -> None:
        self._weights = [weight for weights, _ in groups for weight in weights]
        self._rates = [rate for weights, rate in groups for _ in weights]
        self.state = {
            "means": [torch.zeros_like(weight) for weight in self._weights],
            "squares": [torch.zeros_like(weight) for weight in self._weights],
            "steps": [weight.new_zeros(()) for weight in self._weights],
        }

    @torch.no_grad()
    def step(self) -> None:
        """Move the weights that have a gradient, and clear it."""
        rows = list(zip(self._rates, self._weights, *self.state.values(), strict=True))
        for rate in set(self._rates):
            if due := [row[1:] for row in rows if row[0] == rate and row[1].grad is not None]:
                weights, means, squares, steps = map(list, zip(*due, strict=True))
                adam(
                    weights,
                    [weight.grad for weight in weights],
                    means,
                    squares,
                    [],
                    steps,
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=rate,
                    weight_decay=WEIGHT_DECAY,
                    eps=1e-8,
                    maximize=False,
                )
        for weight in self._weights:
            weight.grad = None

    def load(self, state: dict[str, list[Tensor]]) -> None:
        for name, tensors in self.state.items():
            for tensor, saved in zip(tensors, state[name], strict=True):
                tensor.copy_(saved)
