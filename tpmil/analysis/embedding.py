"""A UMAP of a slide's patches around the prototypes."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil.features.bag import Bag
from tpmil.model.model import Model

_COMPONENTS = 50
_NEIGHBOURS = 15


@dataclass(frozen=True)
class Embedding:
    """Points [n, 2] in one picture. `reference_nearest` indexes the model's prototypes."""

    patches: NDArray[np.float32]
    prototypes: NDArray[np.float32]
    reference: NDArray[np.float32]
    reference_nearest: NDArray[np.int64]


@torch.inference_mode()
def embed(bag: Bag, model: Model) -> Embedding:
    """Lay out the projected patches, the prototypes and the reference patches together.

    UMAP ties every point to its nearest neighbours, however far they are. Without the reference
    patches, the prototype of a subtype that the slide lacks would land in another's cluster.
    """
    network = model.network
    reference = network.project(model.reference.features if model.reference else bag.features[:0])
    parts = [network.project(bag.features), network.prototypes, reference]
    points = torch.from_numpy(layout(torch.cat(parts))).split([len(part) for part in parts])
    nearest = network.distances(reference).argmin(1) if model.prototypes else torch.empty(0).long()
    return Embedding(points[0].numpy(), points[1].numpy(), points[2].numpy(), nearest.numpy())


def layout(vectors: Tensor) -> NDArray[np.float32]:
    """UMAP of vectors [n, D]. The same vectors give the same picture."""
    reduced = _principal_components(vectors)
    start = np.ascontiguousarray(reduced[:, :2].numpy())
    if len(vectors) <= _NEIGHBOURS or not start.std(0).all():
        return start  # Too few or too alike to have neighbourhoods, so PCA says all there is.
    from umap import UMAP  # Compiles for many seconds, so only the process that needs it pays.

    # Given exact neighbours, UMAP skips its own search, which takes far longer to compile than run.
    umap = UMAP(
        _NEIGHBOURS,
        min_dist=0.3,
        init=start,
        precomputed_knn=_neighbours(reduced),
        random_state=0,
        n_jobs=1,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "precomputed_knn")  # About transform(), never used.
        return umap.fit_transform(reduced.numpy())


def _principal_components(vectors: Tensor) -> Tensor:
    centred = vectors - vectors.mean(0)
    axes = torch.linalg.eigh((centred.T @ centred).double()).eigenvectors
    return centred @ axes[:, -_COMPONENTS:].flip(1).float()


def _neighbours(points: Tensor) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Each point's nearest points and their distances, itself first as UMAP expects."""
    lengths, indices, distances = points.square().sum(1), [], []
    for rows in torch.arange(len(points)).split(256):
        # |a − b|² less |a|², which is the same along a row and so does not change its order.
        keys = torch.addmm(lengths, points[rows], points.T, alpha=-2)
        keys[torch.arange(len(rows)), rows] = -torch.inf
        nearest = keys.topk(_NEIGHBOURS, largest=False)
        indices.append(nearest.indices.int())
        distances.append((nearest.values + lengths[rows, None]).clamp_min(0).sqrt())
    return torch.cat(indices).numpy(), torch.cat(distances).numpy()
