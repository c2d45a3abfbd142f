"""Patches from one slide or from many, in one picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil.analysis.umap_layout import UmapLayout, UmapSettings, lay_out
from tpmil.model.model import Model

NEIGHBOURS = 10
_PROBES = 1000


@dataclass(frozen=True)
class PatchEmbedding:
    """Point i is patch `patches[i]` of slide number `slides[i]`.

    For `separation`, `probes` is a sample of the points and `neighbours` [probes, NEIGHBOURS] holds
    the points of other patients that are nearest to each, in the full space.
    """

    slides: NDArray[np.int64]
    patches: NDArray[np.int64]
    classes: tuple[str, ...]
    prototypes: tuple[str, ...]
    relative_attention: NDArray[np.float64]
    distances: NDArray[np.float32]
    relative_evidence: NDArray[np.float64]
    layout: UmapLayout
    patients: NDArray[np.int64]
    probes: NDArray[np.int64]
    neighbours: NDArray[np.int64]
    method: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Separation:
    """How often a patch's neighbours come from slides with its slide's value, and by luck alone."""

    share: float
    chance: float


@dataclass(frozen=True)
class PatchSample:
    """Some `patches` of slide number `slide`, with their features and their values."""

    slide: int
    patient: str
    patches: NDArray[np.intp]
    features: Tensor
    relative_attention: NDArray[np.float64]
    distances: NDArray[np.float32]
    relative_evidence: NDArray[np.float64]


@torch.inference_mode()
def embed_samples(
    samples: Sequence[PatchSample],
    model: Model,
    settings: UmapSettings,
    refined: bool = True,
    only_pca: bool = False,
) -> PatchEmbedding:
    """Lay the patches out in the model's space or, unless `refined`, in the encoder's."""
    features = torch.cat([sample.features for sample in samples])
    sizes = [len(sample.patches) for sample in samples]
    patients = np.unique([sample.patient for sample in samples], return_inverse=True)[1].repeat(
        sizes
    )
    vectors = model.network.project(features) if refined else features
    return PatchEmbedding(
        np.repeat([sample.slide for sample in samples], sizes),
        np.concatenate([sample.patches for sample in samples]),
        model.classes,
        model.prototypes,
        np.concatenate([sample.relative_attention for sample in samples]),
        np.concatenate([sample.distances for sample in samples]),
        np.concatenate([sample.relative_evidence for sample in samples]),
        lay_out(features, model, settings, refined, only_pca),
        patients,
        *_nearest_of_other_patients(vectors, patients, np.random.default_rng(settings.seed)),
        model.method,
    )


def separation(embedding: PatchEmbedding, values: Sequence[str]) -> Separation | None:
    """`values` has one for each slide, such as its true label or its site; empty if unknown.

    It asks nothing of the model's own assignments, and a patient's other patches do not count.
    """
    codes = pd.factorize(pd.Series(list(values)).where(lambda value: value != ""))[0][
        embedding.slides
    ]
    own, theirs = codes[embedding.probes, None], codes[embedding.neighbours]
    counted = (own >= 0) & (theirs >= 0)
    if not counted.any() or len(np.unique(codes[codes >= 0])) < 2:
        return None
    table = np.zeros((embedding.patients.max() + 1, codes.max() + 1))
    np.add.at(table, (embedding.patients[codes >= 0], codes[codes >= 0]), 1)
    others = (table.sum(0) - table)[embedding.patients[embedding.probes]]
    luck = np.take_along_axis(others, own, 1) / others.sum(1, keepdims=True).clip(1)
    chance = np.broadcast_to(luck, theirs.shape)[counted].mean()
    return Separation(float((own == theirs)[counted].mean()), float(chance))


def _nearest_of_other_patients(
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
