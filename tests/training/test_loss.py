"""Each expected value is worked out from the equations, with no help from the code under test."""

from math import exp, log

import pytest
import torch
from pytest import approx

from tpmil.training import loss
from tpmil.training.methods import METHODS
from tpmil.training.objective import Objective, smooth_svm_loss


def sigmoid(x):
    return 1 / (1 + exp(-x))


def test_soft_labels_give_attention_to_the_slides_class_and_the_rest_to_negative():
    labels = loss.soft_labels(loss.min_max(torch.tensor([-1.0, 0.0, 3.0])), own=1, prototypes=3)
    assert labels.tolist() == [[0, 0, 1], [0, 0.25, 0.75], [0, 1, 0]]


def test_every_patch_of_a_normal_slide_is_negative():
    assert loss.soft_labels(torch.tensor([0.9, 0.1]), None, 2).tolist() == [[0, 1], [0, 1]]


def test_the_only_patch_of_a_slide_carries_its_label():
    assert loss.min_max(torch.tensor([-3.0])).tolist() == [1]


def test_the_papers_loss_is_kl_from_the_soft_label_to_the_softmax_of_negative_distance():
    # Distances of ln 2, ln 4, ln 4 give every patch the probabilities 1/2, 1/4, 1/4.
    squared = torch.tensor([[log(2), log(4), log(4)]] * 3).square()
    by_patch = log(4), 0.25 * log(0.25 / 0.5) + 0.75 * log(0.75 / 0.25), log(2)
    value = loss.paper_loss(torch.tensor([-1.0, 0.0, 3.0]), squared, own=0)
    assert value.item() == approx(sum(by_patch) / 3)


def test_attention_is_split_between_the_two_means_and_not_at_the_mean():
    # Scaled: 0, 0.1, 0.2 and 1. The two means are 0.1 and 1, so the threshold is 0.55.
    opinion = loss.attention_opinion(torch.tensor([2.0, 3.0, 4.0, 12.0]))
    expected = [sigmoid(12 * (s - 0.55)) for s in (0, 0.1, 0.2, 1)]
    assert opinion.tolist() == approx(expected, abs=1e-6)


@pytest.mark.parametrize(("classes", "gamma"), [(2, 0.7), (3, 0.6)])
def test_a_patch_midway_between_two_prototypes_leans_to_the_slides_class(classes, gamma):
    opinion = loss.prototype_opinion(torch.tensor([[-9.0, -2.0, -2.0]]), 1, classes)
    assert opinion.item() == approx(1 / (1 + gamma))


def test_our_loss_is_kl_plus_the_pull():
    # With H = 4, z = −d²/2: the probabilities are 4/7, 1/7, 2/7 and then 1/7, 2/7, 4/7.
    unit = 2 * log(2)
    squared = unit * torch.tensor([[0.0, 2, 1], [2, 1, 0]])
    a = 0.3 * sigmoid(6) + 0.7 * 2 / (2 + 0.7)
    b = 0.3 * sigmoid(-6) + 0.7 * 0.25 / (0.25 + 0.7)
    kl = a * log(a / (4 / 7)) + (1 - a) * log((1 - a) / (2 / 7))
    kl += b * log(b / (1 / 7)) + (1 - b) * log((1 - b) / (4 / 7))
    pull = ((1 - a) * unit + b * 2 * unit) / 4
    value = loss.tpmil_loss(torch.tensor([5.0, 1.0]), squared, own=0, classes=2, width=4)
    assert value.item() == approx((kl + pull) / 2, rel=1e-5)


def test_no_gradient_reaches_attention_through_the_soft_labels():
    scores = torch.tensor([0.0, 1.0, 3.0], requires_grad=True)
    squared = torch.ones(3, 3, requires_grad=True)
    (loss.paper_loss(scores, squared, 0) + loss.tpmil_loss(scores, squared, 0, 2, 4)).backward()
    assert scores.grad is None


def test_the_papers_objective_adds_both_losses_at_weight_one():
    objective, features = Objective(METHODS["paper"], 5, 3, normal=0).eval(), torch.randn(7, 5)
    output = objective.network(features)
    squared = objective.network.distances(output.projected).square()
    # Class 0 is normal and has no prototype, so class 2 has prototype 1.
    expected = -output.logits.log_softmax(0)[2] + loss.paper_loss(output.scores, squared, own=1)
    assert objective(features, 2)[0].item() == approx(expected.item(), rel=1e-4)


def test_the_smooth_svm_loss_adds_a_margin_of_one():
    value = smooth_svm_loss(torch.tensor([[2.0, 0.5]]), torch.tensor([0]))
    assert value.item() == approx(log(1 + exp(1 + 0.5 - 2)))


def test_clam_clusters_the_eight_most_and_eight_least_attended_patches():
    objective, features = Objective(METHODS["clam"], 5, 2, normal=None), torch.randn(30, 5)
    objective.network.eval()
    output = objective.network(features)
    logits = objective.clusters(output.projected[output.scores.argsort()])
    own = smooth_svm_loss(
        torch.cat([logits[:8, 2:], logits[-8:, 2:]]), torch.tensor([0] * 8 + [1] * 8)
    )
    other = smooth_svm_loss(logits[-8:, :2], torch.tensor([0] * 8))
    expected = -0.7 * output.logits.log_softmax(0)[1] + 0.3 * (own + other) / 2
    assert objective(features, 1)[0].item() == approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("features", [torch.ones(1, 5), torch.zeros(6, 5)], ids=["one", "equal"])
def test_a_bag_of_one_patch_or_of_equal_patches_has_finite_gradients(method, features):
    objective = Objective(METHODS[method], 5, 2, normal=None)
    objective(features, 0)[0].backward()
    assert all(w.grad.isfinite().all() for w in objective.parameters() if w.grad is not None)
