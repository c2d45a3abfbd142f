"""A slide as the model sees it."""

from dataclasses import dataclass, field

import torch

from tpmil.features.recipe import Recipe
from tpmil.slides.grid import PatchGrid


@dataclass(frozen=True)
class Bag:
    """One feature vector per patch: `features` is float32 [M, D], in the order of `grid`.

    `grid` is None where a feature file does not say where its patches lie. `lost` counts the
    patches that could not be read, and `precision` is what the encoder computed in. `slide_key`
    and `slide_place` are the `content_key` and `place_key` of the slide, if that is known.
    """

    slide_id: str
    features: torch.Tensor
    grid: PatchGrid | None = None
    recipe: Recipe = field(default_factory=Recipe)
    lost: int = 0
    precision: str = ""
    synthetic: bool = False
    slide_key: str = ""
    slide_place: str = ""

    def __len__(self) -> int:
        return len(self.features)
