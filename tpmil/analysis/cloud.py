"""Patches from one slide or from many, in one picture."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil.analysis.embedding import Embedding, UmapSettings, embed
from tpmil.analysis.result import Analysis
from tpmil.model.model import Model

NEIGHBOURS = 10
_PROBES = 1000


@dataclass(frozen=True)
class Cloud:
    """Point i is patch `patches[i]` of slide number `slides[i]`, out of `total` patches in all.

    For `separation`, `probes` is a sample of the points and `strangers` [probes, NEIGHBOURS] holds
    the points of other patients that are nearest to each, in the full space.
    """

    slides: NDArray[np.int64]
    patches: NDArray[np.int64]
    total: int
    prototypes: tuple[str, ...]
    relative_attention: NDArray[np.float64]
    distances: NDArray[np.float32]
    embedding: Embedding
    patients: NDArray[np.int64]
    probes: NDArray[np.int64]
    strangers: NDArray[np.int64]


@dataclass(frozen=True)
class Separation:
    """How often a patch's neighbours come from slides with its slide's value, and by luck alone."""

    share: float
    chance: float


def even_shares(sizes: Sequence[int], limit: int) -> list[int]:
    """How many patches each slide gives: equally many, or all that it has, `limit` in all."""
    shares = [0] * len(sizes)
    for place, slide in enumerate(np.argsort(sizes, kind="stable").tolist()):
        shares[slide] = min(sizes[slide], limit // (len(sizes) - place))
        limit -= shares[slide]
    return shares


@torch.inference_mode()
def gather(
    analyses: dict[int, Analysis],
    features: Iterable[Tensor],
    patients: Sequence[str],
    model: Model,
    limit: int,
    settings: UmapSettings,
    refined: bool = True,
) -> Cloud:
    """`analyses` are by slide number, which also indexes `patients`. `features` gives theirs in
    turn, so that a cohort is never in memory at once.
    """
    sizes, rng = [len(each) for each in analyses.values()], np.random.default_rng(settings.seed)
    shares = even_shares(sizes, limit)
    picks = [np.sort(rng.permutation(size)[:n]) for size, n in zip(sizes, shares, strict=True)]
    sample = torch.cat([each[pick.tolist()] for each, pick in zip(features, picks, strict=True)])
    pairs = list(zip(analyses.values(), picks, strict=True))
    slides = np.repeat(list(analyses), shares)
    owners = np.unique(list(patients), return_inverse=True)[1][slides]
    return Cloud(
        slides,
        np.concatenate(picks),
        sum(sizes),
        model.prototypes,
        np.concatenate([analysis.relative_attention[pick] for analysis, pick in pairs]),
        np.concatenate([analysis.distances[pick] for analysis, pick in pairs]),
        embed(sample, model, settings, refined),
        owners,
        *_strangers(model.network.project(sample) if refined else sample, owners, rng),
    )


def separation(cloud: Cloud, values: Sequence[str]) -> Separation | None:
    """`values` has one for each slide, such as its true label or its site; empty if unknown.

    It asks nothing of the model's own assignments, and a patient's other patches do not count.
    """
    codes = pd.factorize(pd.Series(list(values)).where(lambda value: value != ""))[0][cloud.slides]
    own, theirs = codes[cloud.probes, None], codes[cloud.strangers]
    counted = (own >= 0) & (theirs >= 0)
    if not counted.any() or len(np.unique(codes[codes >= 0])) < 2:
        return None
    table = np.zeros((cloud.patients.max() + 1, codes.max() + 1))
    np.add.at(table, (cloud.patients[codes >= 0], codes[codes >= 0]), 1)
    others = (table.sum(0) - table)[cloud.patients[cloud.probes]]
    luck = np.take_along_axis(others, own, 1) / others.sum(1, keepdims=True).clip(1)
    chance = np.broadcast_to(luck, theirs.shape)[counted].mean()
    return Separation(float((own == theirs)[counted].mean()), float(chance))


def _strangers(
    vectors: Tensor, patients: NDArray[np.int64], rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    if len(vectors) - np.bincount(patients).max() < NEIGHBOURS:
        return np.empty(0, np.int64), np.empty((0, NEIGHBOURS), np.int64)
    probes, owners = (
        torch.from_numpy(rng.permutation(len(vectors))[:_PROBES]),
        torch.tensor(patients),
    )
    lengths, nearest = vectors.square().sum(1), []
    for rows in probes.split(250):
        keys = torch.addmm(lengths, vectors[rows], vectors.T, alpha=-2)
        keys.masked_fill_(owners[rows, None] == owners, torch.inf)
        nearest.append(keys.topk(NEIGHBOURS, largest=False).indices)
    return probes.numpy(), torch.cat(nearest).numpy()
