"""A UMAP of patches around the prototypes."""

import threading
import warnings
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil.errors import TPMILError
from tpmil.model.model import Model

_COMPONENTS = 50
# Without TBB or OpenMP, numba aborts the process if two threads use it at once.
_NUMBA = threading.Lock()


@dataclass(frozen=True)
class UmapSettings:
    neighbours: int = 15
    min_dist: float = 0.3
    seed: int = 0

    def __post_init__(self) -> None:
        if not (2 <= self.neighbours <= 200 and 0 <= self.min_dist <= 1 and 0 <= self.seed < 2**32):
            raise TPMILError(
                "UMAP takes 2 to 200 neighbours, a minimum distance from 0 to 1, and a seed from 0 "
                "to 4,294,967,295."
            )


DEFAULT_UMAP = UmapSettings()


@dataclass(frozen=True)
class UmapLayout:
    """Points [n, 2] in one picture. `reference_nearest` indexes the model's prototypes."""

    patches: NDArray[np.float32]
    prototypes: NDArray[np.float32]
    reference: NDArray[np.float32]
    reference_nearest: NDArray[np.int64]


@torch.inference_mode()
def lay_out(
    features: Tensor,
    model: Model,
    settings: UmapSettings = DEFAULT_UMAP,
    refined: bool = True,
    only_pca: bool = False,
) -> UmapLayout:
    """Lay out the projected patches, the prototypes and the reference patches together.

    UMAP ties every point to its nearest neighbours, however far they are. Without the reference
    patches, the prototype of a subtype that the slide lacks would land in another's cluster.
    Unless `refined`, the encoder's own features are laid out, among which no prototype lies.
    With `only_pca`, it is the picture that UMAP would start from.
    """
    network = model.network
    reference = model.reference.features if model.reference else features[:0]
    projected = network.project(reference)
    parts = [features, features[:0], reference]
    if refined:
        parts = [network.project(features), network.prototypes, projected]
    vectors = torch.cat(parts)
    found = (
        _principal_components(vectors, 2).numpy() if only_pca else umap_points(vectors, settings)
    )
    points = torch.from_numpy(found).split(list(map(len, parts)))
    nearest = network.distances(projected).argmin(1) if model.prototypes else torch.empty(0).long()
    return UmapLayout(points[0].numpy(), points[1].numpy(), points[2].numpy(), nearest.numpy())


def umap_points(vectors: Tensor, settings: UmapSettings = DEFAULT_UMAP) -> NDArray[np.float32]:
    """UMAP of vectors [n, D]. The same vectors and settings give the same picture."""
    reduced = _principal_components(vectors, _COMPONENTS).numpy()
    start = reduced[:, :2].copy()
    if len(vectors) <= settings.neighbours or not start.std(0).all():
        return start  # Too few or too alike to have neighbourhoods, so PCA says all there is.
    from umap import UMAP  # Compiles for many seconds, so only the process that needs it pays.

    umap = UMAP(
        settings.neighbours,
        min_dist=settings.min_dist,
        # Started from PCA, a large picture settles in fewer rounds than UMAP's default of 200.
        init=start,
        n_epochs=int(np.clip(1_000_000 // len(vectors), 100, 500)),
        # Exact neighbours take less time than UMAP's own search takes to compile.
        precomputed_knn=_neighbours(reduced, settings.neighbours),
        random_state=settings.seed,
        n_jobs=1,
        compatibility_layout=True,  # Quicker on a few cores, and as faithful.
    )
    with _NUMBA, warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"precomputed_knn\[2\]")  # About transform(), never used.
        return umap.fit_transform(reduced)


def _principal_components(vectors: Tensor, count: int) -> Tensor:
    centred = vectors - vectors.mean(0)
    axes = torch.linalg.eigh((centred.T @ centred).double()).eigenvectors
    return centred @ axes[:, -count:].flip(1).float()


def _neighbours(
    points: NDArray[np.float32], count: int
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Each point's nearest points and their distances, itself first as UMAP expects."""
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=count - 1, algorithm="brute").fit(points)
    distances, indices = search.kneighbors()
    own = np.arange(len(points))
    return np.column_stack([own, indices]), np.pad(distances, ((0, 0), (1, 0))).astype(np.float32)
