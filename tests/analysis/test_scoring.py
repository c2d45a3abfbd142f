from dataclasses import replace

import pytest
import torch
from scipy.special import softmax

from tpmil.analysis.familiarity import ood_score
from tpmil.analysis.scoring import analyse_bag
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.recipe import DEFAULT_RECIPE, Recipe
from tpmil.model.model import Model, Reference
from tpmil.model.network import Network

FEATURES = torch.randn(30, 6, generator=torch.Generator().manual_seed(0))
REFERENCE = Reference(FEATURES, torch.ones(6), limit=1)
MODEL = Model(Network(6, 2, 3).eval(), ("A", "B"), "tpmil", DEFAULT_RECIPE, reference=REFERENCE)


@pytest.mark.parametrize("count", [1, 30, 2049])
@torch.no_grad()
def test_a_slide_scored_in_lots_gets_what_the_network_gives_it_whole(count):
    # In order of size, so that the lots draw unequal shares of the attention.
    features = 9 * torch.randn(count, 6, generator=torch.Generator().manual_seed(1)).sort(0).values
    analysis, whole = analyse_bag(Bag("a", features), MODEL), MODEL.network(features)
    assert analysis.probabilities == pytest.approx(softmax(whole.logits.numpy()), abs=1e-5)
    assert analysis.attention == pytest.approx(softmax(whole.scores.numpy()), 1e-4)
    assert analysis.attention @ analysis.patch_logits == pytest.approx(
        whole.logits.numpy(), abs=1e-4
    )
    distances = MODEL.network.distances(whole.projected).numpy()
    assert analysis.distances == pytest.approx(distances, 1e-4)


@pytest.mark.parametrize(
    ("shift", "lost", "status", "warnings"),
    [(0, 0, "ok", 0), (0, 2, "partial", 1), (9, 0, "unfamiliar", 1), (9, 2, "unfamiliar", 2)],
)
def test_unfamiliar_outranks_partial_and_withholds_the_verdict(shift, lost, status, warnings):
    analysis = analyse_bag(Bag("a", FEATURES + shift, lost=lost), MODEL)
    assert (analysis.status, len(analysis.warnings)) == (status, warnings)
    assert (analysis.prediction is None) == (status == "unfamiliar")


def test_strangeness_is_the_median_standardised_distance_to_the_nearest_reference():
    reference, spread = torch.tensor([[0.0, 0], [100, 0]]), torch.tensor([1.0, 2])
    features = torch.tensor([[1.0, 0], [103, 8], [0, 900]])
    assert ood_score(features, reference, spread) == pytest.approx(5)


@pytest.mark.parametrize(
    ("bag", "difference"),
    [
        (Bag("a", FEATURES, recipe=Recipe("uni")), "encoder uni against resnet50.tv_in1k"),
        (Bag("a", FEATURES, recipe=Recipe(input_size=256)), "input size 256 against 224"),
        (Bag("a", FEATURES, recipe=Recipe(mpp=0.25)), "µm per pixel 0.25 against 0.5"),
        (Bag("a", FEATURES[:, :4]), "4 numbers per patch against 6"),
    ],
)
def test_features_made_another_way_are_refused_with_the_difference(bag, difference):
    with pytest.raises(TPMILError, match=difference):
        analyse_bag(bag, MODEL)


def test_scales_within_two_percent_count_as_the_same():
    bag = Bag("a", FEATURES, recipe=replace(DEFAULT_RECIPE, mpp=0.504))
    assert analyse_bag(bag, MODEL).status == "ok"
