"""Tissue patterns: clusters of the encoder's features, as a model that has learnt no label."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from tpmil.errors import TPMILError
from tpmil.features.recipe import DEFAULT_RECIPE, DEFAULT_WIDTH, Recipe
from tpmil.model.model import PATTERNS, Description, Model, Reference
from tpmil.model.network import MapNetwork
from tpmil.phrases import counted
from tpmil.subsets import every_nth

COUNT = 8
_COMPONENTS = 128
_REFERENCE = 512
_RADIUS = 10  # Of the sample, so that distances read alike under any encoder.


def cluster_patches(samples: Sequence[Tensor], recipe: Recipe) -> Model:
    """k-means on the principal components of each slide's sample [M, D], the largest cluster first.

    The features are neither standardised nor centred slide by slide. The first gives noise the
    weight of tissue, and the second takes away the tumour of a slide that is mostly tumour.
    """
    features = torch.cat(list(samples))
    count = min(COUNT, len(features.unique(dim=0)))
    if count < 2:
        raise TPMILError("These slides have too little tissue to find patterns in.")
    mean = features.mean(0)
    axes = torch.linalg.svd(features - mean, full_matrices=False).Vh[:_COMPONENTS]
    points = (features - mean) @ axes.T
    scale = _RADIUS / points.square().sum(1).mean().sqrt()
    centres = _centres(scale * points, count)
    network = MapNetwork.of(mean, torch.ones(len(mean)), scale * axes, centres)
    # They hold the place, in a UMAP, of a pattern that a slide lacks. No slide is unfamiliar.
    kept = features[every_nth(len(features), _REFERENCE)]
    reference = Reference(kept, torch.ones(len(mean)))
    text = (
        f"Groups of patches that look alike, found in {counted(len(features), 'patch')} of "
        f"{counted(len(samples), 'slide')}."
    )
    return Model(network, (), PATTERNS, recipe, None, reference, Description(text, len(samples)))


def no_patterns_yet() -> Model:
    """What slides are listed and shown under, until their patterns have been found."""
    return Model(MapNetwork(DEFAULT_WIDTH, 0, 0), (), PATTERNS, DEFAULT_RECIPE, key=PATTERNS)


def _centres(points: Tensor, count: int) -> Tensor:
    """By OpenCV, which is loaded already: importing scikit-learn would add a second to the wait."""
    cv2.setRNGSeed(1)
    until = cv2.TERM_CRITERIA_MAX_ITER + cv2.TERM_CRITERIA_EPS, 300, 1e-4
    labels = np.zeros((len(points), 1), np.int32)
    _, found, centres = cv2.kmeans(points.numpy(), count, labels, until, 10, cv2.KMEANS_PP_CENTERS)
    sizes = np.bincount(np.ravel(found), minlength=count)
    return torch.from_numpy(centres[np.argsort(-sizes, kind="stable")])
