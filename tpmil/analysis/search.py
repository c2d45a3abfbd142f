"""The patches that look most alike to the model."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil.model.model import Model

Vectors = NDArray[np.float16]
"""A slide's projected patches [M, H]. Half precision halves what a search must read."""


@torch.inference_mode()
def searchable(features: Tensor, model: Model) -> Vectors:
    return model.network.project(features).half().numpy()


def closest(query: Vectors, slides: Iterable[Vectors], count: int) -> pd.DataFrame:
    """Each slide's `count` nearest patches to `query` [H]: slide, patch and distance, sorted."""
    target, found = torch.from_numpy(query.astype(np.float32)), []
    for number, vectors in enumerate(slides):
        if not len(vectors):
            continue
        # Blocks this small stay in the processor's cache between the steps.
        blocks = torch.from_numpy(vectors).split(512)
        distances = torch.cat([block.float().sub_(target).norm(dim=1) for block in blocks])
        best = distances.topk(min(count, len(distances)), largest=False)
        rows = zip(best.indices.tolist(), best.values.tolist(), strict=True)
        found += [(number, patch, distance) for patch, distance in rows]
    table = pd.DataFrame(found, columns=["slide", "patch", "distance"])
    return table.sort_values("distance", kind="stable", ignore_index=True)
