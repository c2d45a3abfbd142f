import numpy as np
import pytest
import torch

from benchmarks.demo_model import measure
from tpmil.analysis.umap_layout import lay_out, umap_points
from tpmil.demo.masks import SUBTYPES
from tpmil.features.recipe import Recipe
from tpmil.model.model import Model
from tpmil.model.network import Network


def test_the_demo_model_maps_unseen_slides_and_each_prototype_lies_in_its_cluster(tmp_path):
    analyses, right, purities = zip(*measure(tmp_path, 3, seed=5, size=(3072, 2304)), strict=True)
    assert tuple(analysis.prediction for analysis in analyses) == SUBTYPES
    assert np.concatenate(right).mean() >= 0.95
    assert np.min(purities) >= 0.9


def test_the_same_vectors_give_the_same_picture_with_their_clusters_apart():
    vectors = torch.randn(120, 64, generator=torch.Generator().manual_seed(0))
    vectors[:60] += 5
    points = umap_points(vectors)
    np.testing.assert_array_equal(points, umap_points(vectors))
    within = np.hypot(*(points[:60] - points[:60].mean(0)).T).max()
    assert np.hypot(*(points[60:] - points[:60].mean(0)).T).min() > within


@pytest.mark.parametrize("features", [torch.ones(1, 8), torch.eye(8)[:5], torch.ones(40, 8)])
@pytest.mark.parametrize("prototypes", [0, 3])
def test_one_patch_a_few_or_many_alike_are_embedded(features, prototypes):
    model = Model(Network(8, 2, prototypes).eval(), ("A", "B"), "tpmil", Recipe())
    embedding = lay_out(features, model)
    assert embedding.patches.shape == (len(features), 2)
    assert embedding.prototypes.shape == (prototypes, 2)
    assert np.isfinite(embedding.patches).all()
