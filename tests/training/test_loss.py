"""Each expected value is worked out from the equations, with no help from the code under test."""

from math import exp, log

import pytest
import torch
from pytest import approx
from torch.nn.functional import cross_entropy

from tpmil.model.checkpoint import network_from
from tpmil.training.methods import METHODS
from tpmil.training.objective import Sample, soft_labels
from tpmil.training.published import PublishedObjective, min_max, paper_loss, smooth_svm_loss
from tpmil.training.tied import TiedObjective


def sigmoid(x):
    return 1 / (1 + exp(-x))


def test_soft_labels_give_attention_to_the_slides_class_and_the_rest_to_negative():
    labels = soft_labels(min_max(torch.tensor([-1.0, 0.0, 3.0])), own=1, prototypes=3)
    assert labels.tolist() == [[0, 0, 1], [0, 0.25, 0.75], [0, 1, 0]]


def test_every_patch_of_a_normal_slide_is_negative():
    assert soft_labels(torch.tensor([0.9, 0.1]), 1, 2).tolist() == [[0, 1], [0, 1]]


def test_the_only_patch_of_a_slide_carries_its_label():
    assert min_max(torch.tensor([-3.0])).tolist() == [1]


def test_the_papers_loss_is_kl_from_the_soft_label_to_the_softmax_of_negative_distance():
    # Distances of ln 2, ln 4, ln 4 give every patch the probabilities 1/2, 1/4, 1/4.
    squared = torch.tensor([[log(2), log(4), log(4)]] * 3).square()
    by_patch = log(4), 0.25 * log(0.25 / 0.5) + 0.75 * log(0.75 / 0.25), log(2)
    value = paper_loss(torch.tensor([-1.0, 0.0, 3.0]), squared, own=0)
    assert value.item() == approx(sum(by_patch) / 3)


def test_no_gradient_reaches_attention_through_the_soft_labels():
    scores = torch.tensor([0.0, 1.0, 3.0], requires_grad=True)
    squared = torch.ones(3, 3, requires_grad=True)
    paper_loss(scores, squared, 0).backward()
    assert scores.grad is None


def test_the_papers_objective_adds_both_losses_at_weight_one():
    objective, features = (
        PublishedObjective(METHODS["paper"], 5, 3, normal=0).eval(),
        torch.randn(7, 5),
    )
    output = objective.network(features)
    squared = objective.network.distances(output.projected).square()
    # Class 0 is normal and has no prototype, so class 2 has prototype 1.
    expected = -output.logits.log_softmax(0)[2] + paper_loss(output.scores, squared, own=1)
    assert objective(Sample(features), 2).value.item() == approx(expected.item(), rel=1e-4)


def test_the_smooth_svm_loss_adds_a_margin_of_one():
    value = smooth_svm_loss(torch.tensor([[2.0, 0.5]]), torch.tensor([0]))
    assert value.item() == approx(log(1 + exp(1 + 0.5 - 2)))


def test_clam_clusters_the_eight_most_and_eight_least_attended_patches():
    objective, features = PublishedObjective(METHODS["clam"], 5, 2, normal=None), torch.randn(30, 5)
    objective.network.eval()
    output = objective.network(features)
    logits = objective.clusters(output.projected[output.scores.argsort()])
    own = smooth_svm_loss(
        torch.cat([logits[:8, 2:], logits[-8:, 2:]]), torch.tensor([0] * 8 + [1] * 8)
    )
    other = smooth_svm_loss(logits[-8:, :2], torch.tensor([0] * 8))
    expected = -0.7 * output.logits.log_softmax(0)[1] + 0.3 * (own + other) / 2
    assert objective(Sample(features), 1).value.item() == approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("method", ["tpmil", "paper", "abmil", "clam"])
@pytest.mark.parametrize("features", [torch.ones(1, 5), torch.zeros(6, 5)], ids=["one", "equal"])
def test_a_bag_of_one_patch_or_of_equal_patches_has_finite_gradients(method, features):
    kind = TiedObjective if method == "tpmil" else PublishedObjective
    objective = kind(METHODS[method], 5, 2, normal=None)
    objective(Sample(features), 0).value.backward()
    assert all(w.grad.isfinite().all() for w in objective.parameters() if w.grad is not None)


def tied(classes=2, normal=None):
    return TiedObjective(METHODS["tpmil"], 5, classes, normal)


@pytest.mark.parametrize(
    ("classes", "scarcity", "gamma"), [(2, 0, 0.7), (3, 0, 0.6), (2, 1, 0.825)]
)
def test_a_patch_midway_between_two_prototypes_leans_to_the_slides_class(classes, scarcity, gamma):
    objective, logits = tied(classes), torch.tensor([[-2.0] * (classes + 1)] * 2)
    objective.scarcity = scarcity
    labels = objective.patch_labels(logits, is_suspect=torch.tensor([0.0, 1.0]), label=1)
    share = 1 / (1 + gamma)
    assert labels[:, 1].tolist() == approx([share, 0.1 + 0.9 * share])
    assert labels[:, -1].tolist() == approx([1 - share, 0.9 - 0.9 * share])


@pytest.mark.parametrize(
    ("normal", "steps", "floors"), [(1, 999, [0.1, 0.1]), (1, 1000, [0, 0.1]), (None, 0, [0, 0.1])]
)
def test_beside_normal_slides_every_patch_has_a_floor_at_first(normal, steps, floors):
    objective = tied(normal=normal)
    objective.steps_taken = steps
    surely_negative = torch.tensor([[-99.0] * (2 - (normal or 0)) + [0]] * 2)
    labels = objective.patch_labels(surely_negative, torch.tensor([0.0, 1.0]), label=0)
    assert labels[:, 0].tolist() == approx(floors)


def test_the_patch_loss_gives_half_its_weight_to_the_suspects_and_more_to_normal_slides():
    objective = tied(normal=1)
    objective.steps_taken = 1000
    objective.network.prototypes.data = torch.tensor([[2.0, 0, 0, 0], [0, 0, 0, 0]])
    # With H = 4, z = −d²/2. The patches have d² of 4 and 0, and of 1 and 1.
    refined, suspects = torch.tensor([[0.0, 0, 0, 0], [1, 0, 0, 0]]), torch.tensor([1])
    normal = 0.25 * 24 * -log(sigmoid(2)) + 0.75 * (24 * log(2) + 1 / 4)
    assert objective.patch_loss(refined, suspects, 1).item() == approx(normal)
    a = exp(-2) / (exp(-2) + 0.7)
    first = 3 * -(a * log(sigmoid(-2)) + (1 - a) * log(sigmoid(2))) + a * 4 / 4
    tumour = 0.25 * first + 0.75 * (3 * log(2) + 1 / 4)
    assert objective.patch_loss(refined, suspects, 0).item() == approx(tumour)


@pytest.mark.parametrize(("normal", "own"), [(None, [0, 1, 2]), (1, [0, 2, 1])])
def test_the_saved_verdict_is_the_attention_weighted_mean_of_the_maps_logits(normal, own):
    objective, features = tied(3, normal).eval(), torch.randn(20, 5)
    network = network_from(objective.weights())
    output = network(features)
    by_patch = -network.distances(output.projected).square() / 512**0.5
    expected = (output.scores.softmax(0) @ by_patch)[own].softmax(0)
    torch.testing.assert_close(output.logits.softmax(0), expected)
    torch.testing.assert_close(objective(Sample(features), 0).logits.softmax(0), expected)


def test_a_patch_that_stands_for_three_counts_like_three_in_the_verdict():
    objective, features = tied().eval(), torch.randn(2, 5)
    weighted = objective(Sample(features, torch.tensor([0, log(3)])), 0).logits
    torch.testing.assert_close(weighted, objective(Sample(features[[0, 1, 1, 1]]), 0).logits)


@pytest.mark.parametrize(("steps", "moves"), [(1999, False), (2000, True)])
def test_once_the_map_has_settled_the_shift_moves_the_verdict_and_not_the_patch_loss(steps, moves):
    objective, features, results = tied(), torch.randn(9, 5), []
    objective.network.dropout.p, objective.steps_taken = 0, steps
    for objective.slide_spread in 0.0, 1.0:
        loss = objective(Sample(features), 0)
        verdict = cross_entropy(loss.logits, torch.tensor(0), label_smoothing=0.1)
        results.append((verdict.item(), (loss.value - verdict).item()))
    assert (results[0][0] != approx(results[1][0], abs=1e-4)) == moves
    assert results[0][1] == approx(results[1][1], abs=1e-5)
