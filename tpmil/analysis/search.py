"""The patches that look most alike to the model."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil.features.devices import core_count
from tpmil.model.model import Model

Vectors = NDArray[np.float16]
"""A slide's projected patches [M, H]. Half precision halves what a search must read."""

Match = tuple[int, int, float]


@dataclass(frozen=True)
class Matches:
    """Match i is patch `patches[i]` of slide number `slides[i]`. The closest come first."""

    slides: NDArray[np.int64]
    patches: NDArray[np.int64]
    notes: tuple[str, ...] = ()


@torch.inference_mode()
def searchable(features: Tensor, model: Model) -> Vectors:
    return model.network.project(features).half().numpy()


def closest(query: Vectors, slides: Iterable[Vectors], count: int) -> pd.DataFrame:
    """Each slide's `count` nearest patches to `query` [H]: slide, patch and distance, sorted."""
    target = torch.from_numpy(query.astype(np.float32))

    def search(number: int, vectors: Vectors) -> list[Match]:
        if not len(vectors):
            return []
        # Blocks this small stay in the processor's cache between the steps.
        blocks = torch.from_numpy(vectors).split(256)
        squared = torch.cat([block.float().sub_(target).square_().sum(1) for block in blocks])
        best = squared.topk(min(count, len(squared)), largest=False)
        rows = zip(best.indices.tolist(), best.values.sqrt().tolist(), strict=True)
        return [(number, patch, distance) for patch, distance in rows]

    found: list[Match] = []
    numbered, workers = enumerate(slides), core_count()
    with ThreadPoolExecutor(workers) as pool:
        # A few slides at a time, because each mapped one holds a file open.
        while some := list(islice(numbered, 8 * workers)):
            found += chain.from_iterable(pool.map(search, *zip(*some, strict=True)))
    table = pd.DataFrame(found, columns=["slide", "patch", "distance"])
    return table.sort_values("distance", kind="stable", ignore_index=True)
