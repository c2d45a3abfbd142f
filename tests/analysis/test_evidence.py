from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from tpmil.analysis import evidence
from tpmil.analysis.scoring import Analysis, analyse_bag
from tpmil.export.tables import patch_table
from tpmil.features.bag import Bag
from tpmil.features.recipe import Recipe
from tpmil.model.model import Model
from tpmil.model.network import Network
from tpmil.render.colours import class_colours, signed_ramp
from tpmil.render.layers import evidence_layers, layers
from tpmil.slides.grid import PatchGrid

A, B, NEGATIVE = range(3)


def row_of(attention=None, nearest=None, lean=None):
    """Patches side by side on a slide called A. `lean` is each one's preference for B."""
    count = len(attention or nearest)
    return Analysis(
        "a",
        ("A", "B"),
        ("A", "B", "negative"),
        probabilities=np.array([0.8, 0.2]),
        scores=np.log(attention or [1] * count),
        patch_logits=np.column_stack([np.zeros(count), lean or np.zeros(count)]),
        distances=1 - np.eye(3)[nearest or [A] * count],
        areas=np.ones(count),
        embedding=np.zeros(4),
        grid=PatchGrid(np.array([[256 * i, 0] for i in range(count)]), 256),
    )


def test_hotspots_are_apart_best_first_and_never_below_the_average():
    analysis = row_of([1, 8, 1, 1, 1, 1, 1, 19, 20, 18, 1, 1, 1, 1])
    assert evidence.hotspots(analysis) == [8, 1]
    assert evidence.hotspots(replace(analysis, grid=None)) == [8, 7, 9, 1]


def test_contributions_sum_to_the_networks_logits_whatever_is_added_to_all_classes():
    torch.manual_seed(0)
    network = Network(16, 4, 5, 32, 8).eval().requires_grad_(False)
    network.attention_w.weight *= 20
    model, bag = Model(network, tuple("ABCD"), "tpmil", Recipe()), Bag("a", torch.randn(3000, 16))
    analysis, logits = analyse_bag(bag, model), network(bag.features).logits.numpy()
    assert analysis.evidence.sum(0) == pytest.approx(logits - logits.mean(), abs=1e-6)
    assert softmax(analysis.evidence.sum(0)) == pytest.approx(analysis.probabilities, abs=1e-6)

    network.classifier.weight += torch.randn(32)
    network.classifier.bias += 5
    assert analyse_bag(bag, model).relative_evidence == pytest.approx(
        analysis.relative_evidence, abs=1e-3
    )


def test_a_small_deposit_is_the_evidence_and_the_benign_tissue_around_it_stays_clear():
    # The benign patches lean a little to B, as they must to one class or the other.
    analysis = row_of([900] * 10 + [1] * 9990, lean=[-8] * 10 + [0.5] * 9990)
    for_a, for_b = (layer.colours[layer.levels] for layer in evidence_layers(analysis).values())
    assert (for_a[:10] == signed_ramp()[-1]).all() and (for_b[:10] == signed_ramp()[0]).all()
    assert not for_a[10:, 3].any() and not for_b[10:, 3].any()


def test_a_slide_that_says_little_either_way_is_pale():
    (layer, _) = evidence_layers(row_of([1] * 4, lean=[0.1, -0.1, 0.2, -0.2])).values()
    assert layer.colours[layer.levels, 3].max() < 64


@pytest.mark.parametrize("change", [{"unfamiliar": True}, {"borrowed": np.zeros(2, bool)}])
def test_no_evidence_gives_away_a_verdict_that_is_withheld_or_provisional(change):
    analysis, colours = row_of([1, 3], lean=[2, -4]), class_colours(["A", "B"])
    assert sum(layer.signed for layer in layers(analysis, colours)) == 2
    assert patch_table(analysis).evidence_B.tolist() == pytest.approx([0.25, -1.5])
    analysis = replace(analysis, **change)
    assert not any(layer.signed for layer in layers(analysis, colours))
    assert patch_table(analysis).filter(like="evidence").empty


def test_composition_counts_every_prototype_even_an_absent_one():
    analysis = row_of(nearest=[A, A, NEGATIVE])
    assert evidence.composition(analysis) == {"A": 2, "B": 0, "negative": 1}


@pytest.mark.parametrize(
    ("nearest", "favoured"),
    [([A, NEGATIVE, NEGATIVE], None), ([A, B], None), ([A, B, B], "B"), ([NEGATIVE], "negative")],
)
def test_a_map_that_goes_against_the_prediction_is_noticed(nearest, favoured):
    assert evidence.map_favours(row_of(nearest=nearest)) == favoured


@pytest.mark.parametrize(("stray", "favoured"), [(1, None), (10, "B")])
def test_a_slide_called_normal_may_have_a_few_stray_patches(stray, favoured):
    analysis = row_of(nearest=[B] * stray + [NEGATIVE] * 200)
    normal = replace(analysis, prototypes=("B", "negative"), distances=analysis.distances[:, 1:])
    assert evidence.map_favours(normal) == favoured


def test_attention_is_flat_unless_even_one_patch_stands_out():
    assert evidence.is_flat(row_of([1, 1.2, 1.5] * 100))
    assert not evidence.is_flat(row_of([1] * 299 + [5]))
