from dataclasses import replace
from itertools import count, repeat

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tpmil.analysis.patch_embedding import PatchSample, embed_samples, separation
from tpmil.analysis.prototype_summary import summarise_prototypes
from tpmil.analysis.scoring import analyse_bag
from tpmil.analysis.search import closest
from tpmil.analysis.umap_layout import DEFAULT_UMAP
from tpmil.features.bag import Bag
from tpmil.features.recipe import Recipe
from tpmil.model.model import Model
from tpmil.model.network import Network
from tpmil.subsets import even_shares


@pytest.fixture
def model():
    """Its projection changes nothing, and its prototypes lie 10 along the first three axes."""
    network = Network(4, 2, 3, hidden=4).eval().requires_grad_(False)
    network.projector.weight.copy_(torch.eye(4))
    network.projector.bias.zero_()
    network.prototypes.copy_(10 * torch.eye(4)[:3])
    return Model(network, ("A", "B"), "tpmil", Recipe())


@pytest.fixture
def embedding_of(model, monkeypatch):
    monkeypatch.setattr(
        "tpmil.analysis.umap_layout.umap_points", lambda vectors, _: vectors[:, :2].numpy()
    )

    def sample(number, features, patient):
        analysis = analyse_bag(Bag("s", features), model)
        values = analysis.relative_attention, analysis.distances, analysis.relative_evidence
        return PatchSample(number, patient, np.arange(len(features)), features, *values)

    def embedding_of(slides, patients):
        return embed_samples(list(map(sample, count(), slides, patients)), model, DEFAULT_UMAP)

    return embedding_of


def summary_of(analyses, model):
    return summarise_prototypes(zip(count(), analyses, repeat(model)), len(analyses))


def blob(axis, count=30, seed=0):
    noise = torch.rand(count, 4, generator=torch.Generator().manual_seed(seed))
    return 10 * torch.eye(4)[axis] + noise


@settings(derandomize=True, database=None)
@given(st.lists(st.integers(1, 500), min_size=1, max_size=20), st.integers(1, 3000))
def test_slides_give_equally_or_all_that_they_have(sizes, limit):
    shares = even_shares(sizes, limit)
    assert sum(shares) == min(limit, sum(sizes))
    assert all(
        n == size or max(shares) - 1 <= n < size for n, size in zip(shares, sizes, strict=True)
    )


def test_separation_follows_what_the_features_hold_and_ignores_the_same_patient(embedding_of):
    slides = [blob(axis, seed=seed) for seed, axis in enumerate([0, 0, 1, 1])]
    embedding = embedding_of(slides, "abcd")
    by_label, by_site = separation(embedding, "AABB"), separation(embedding, "XYXY")
    assert (by_label.share, by_label.chance) == (1, pytest.approx(1 / 3))
    assert by_site.share == 0
    assert separation(embedding_of(slides, "aabb"), "AABB").share == 0
    assert separation(embedding, ["A", "A", "", ""]) is None
    assert separation(embedding_of(slides, "aaaa"), "AABB") is None


def test_a_search_finds_each_slides_closest_patches_in_order():
    rng = np.random.default_rng(0)
    slides = [rng.normal(size=(n, 16)).astype(np.float16) for n in (1200, 1, 40)]
    found = closest(slides[0][700], [*slides, np.empty((0, 0), np.float16)], 3)
    assert found.iloc[0].tolist() == [0, 700, 0]
    assert found.distance.is_monotonic_increasing
    for number, vectors in enumerate(slides):
        distances = np.linalg.norm(vectors.astype(float) - slides[0][700], axis=1)
        assert found.patch[found.slide == number].tolist() == distances.argsort()[:3].tolist()


def test_a_prototypes_examples_are_varied_and_borderline_ones_lie_between(model):
    between = torch.tensor([[5.2, 4.8, 0, 0], [8, 2, 0, 0]])
    slides = [blob(0) / 1.05, blob(0) + 1, torch.cat([between, blob(2)])]
    analyses = [analyse_bag(Bag("s", each), model) for each in slides]
    found = summary_of(analyses, model)
    assert found.areas.tolist() == [[30, 0, 0], [30, 0, 0], [2, 0, 30]]
    assert [slide for slide, _ in found.gallery(0)[:4]] == [0, 0, 1, 1]
    assert found.gallery(0)[0] == (0, analyses[0].distances[:, 0].argmin())
    assert (found.gallery(0, 1), found.gallery(0, 2), found.gallery(1)) == ([(2, 0)], [], [])


def test_an_unfamiliar_slide_gives_examples_only_if_no_other_can(model):
    usual = analyse_bag(Bag("s", blob(0)), model)
    unfamiliar = replace(usual, unfamiliar=True)
    assert {slide for slide, _ in summary_of([unfamiliar, usual], model).gallery(0)} == {1}
    alone = summary_of([unfamiliar], model)
    assert alone.gallery(0) and alone.unfamiliar == 1
