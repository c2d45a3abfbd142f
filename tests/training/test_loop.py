from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.cohorts import bag_of, load_cohort, patches, write_cohort
from tpmil.analysis.familiarity import ood_score
from tpmil.cohort.members import FeatureReader
from tpmil.model.model import Model
from tpmil.training.loop import TrainingConfig, averaging_rate, best_epoch, fit
from tpmil.training.methods import METHODS, SETTLING_STEPS
from tpmil.training.objective import Objective
from tpmil.training.parallel import one_thread
from tpmil.training.reference import familiarity_limit, make_reference


@pytest.fixture(autouse=True)
def single_threaded():
    with one_thread():
        yield


def lesson_in(folder, method="tpmil", epochs=3, labels=("A", "B"), patients=6, **options):
    write_cohort(folder, labels, patients)
    cohort = load_cohort(folder, **options)
    val = cohort.members[3::4]
    train = tuple(member for member in cohort.members if member not in val)
    return TrainingConfig(cohort, train, val, replace(METHODS[method], epochs=epochs), (0,))


def same_weights(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


@pytest.mark.parametrize("labels", [("A", "B", "C"), ("A", "B", "normal"), ("A", "normal")])
def test_slide_labels_alone_put_each_tissue_at_its_own_prototype(tmp_path, labels):
    normal = "normal" if "normal" in labels else None
    config = lesson_in(tmp_path, epochs=5, labels=labels, normal_class=normal)
    network, rng = fit(config, FeatureReader()).network, np.random.default_rng(1)
    names = Model(network, labels, "tpmil", config.cohort.recipe, normal).prototypes
    for index, name in enumerate(names):
        tissue = patches(name.replace("negative", "normal"), 100, rng)
        assert (network.distances(network.project(tissue)).argmin(1) == index).sum() >= 95


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_to_tell_slides_apart(tmp_path, method):
    history = fit(lesson_in(tmp_path, method, epochs=4), FeatureReader()).history
    assert history[-1].val_accuracy == 1
    assert history[-1].val_loss < history[0].val_loss


def test_the_epoch_with_the_lowest_validation_loss_is_kept(tmp_path):
    config = lesson_in(tmp_path, "abmil")
    # With its labels swapped, the validation set only gets worse.
    val = tuple(replace(m, label="A" if m.label == "B" else "B") for m in config.val)
    result = fit(replace(config, val=val), FeatureReader())
    first = fit(replace(config, method=replace(config.method, epochs=1)), FeatureReader())
    assert best_epoch(result.history) == 1
    assert same_weights(result.network, first.network)


def test_a_rare_class_is_drawn_as_often_as_a_common_one(tmp_path):
    config, drawn, read = lesson_in(tmp_path, "abmil", epochs=25), Counter(), FeatureReader()

    def counting(member):
        drawn[member.label] += 1
        return read(member)

    fit(replace(config, train=config.cohort.members[:8], val=()), counting)  # Seven A and one B.
    assert 0.4 < drawn["B"] / drawn.total() < 0.6


@pytest.mark.parametrize("method", ["tpmil", "clam"])
def test_an_interrupted_fit_goes_on_to_the_same_weights(tmp_path, method, monkeypatch):
    monkeypatch.setattr("tpmil.training.loop.SETTLING_STEPS", 150)
    config, state, shares = lesson_in(tmp_path, method), tmp_path / "state.pt", []

    def interrupt(progress):
        if progress.fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(config, FeatureReader(), state, interrupt)
    resumed, unbroken = (
        fit(config, FeatureReader(), state, shares.append),
        fit(config, FeatureReader()),
    )
    assert shares[0].fraction > 1 / 3
    assert resumed.history == unbroken.history
    assert same_weights(resumed.network, unbroken.network)


def test_the_default_method_standardises_by_its_training_patches_alone(tmp_path):
    config, read = lesson_in(tmp_path, epochs=1), FeatureReader()
    network, seen = fit(config, read).network, torch.cat(list(map(read, config.train)))
    torch.testing.assert_close(network.mean, seen.mean(0))
    torch.testing.assert_close(network.std, seen.std(0, correction=0))


@pytest.mark.parametrize(("settling", "shifts"), [(100, False), (80, True)])
def test_bags_are_shifted_only_once_the_prototypes_have_settled(
    tmp_path, monkeypatch, settling, shifts
):
    monkeypatch.setattr("tpmil.training.loop.SETTLING_STEPS", settling)
    config = lesson_in(tmp_path, epochs=1)
    unshifted = replace(config, method=replace(config.method, bag_shift=0))
    networks = (fit(each, FeatureReader()).network for each in (config, unshifted))
    assert same_weights(*networks) != shifts


def test_once_settled_the_average_weighs_early_and_late_steps_alike():
    average = 0
    for step in range(SETTLING_STEPS + 10_000):
        average += averaging_rate(step) * ((step >= SETTLING_STEPS + 5_000) - average)
    assert average == pytest.approx(0.5, abs=0.02)


def test_a_shift_moves_what_the_slide_is_judged_by_and_not_what_the_prototypes_learn():
    objective, features = Objective(METHODS["tpmil"], 16, 2, None), torch.randn(9, 16)
    objective.network.dropout.p = 0
    plain, shifted = objective.network(features), objective._shifted(features, 0.6)
    assert torch.equal(plain.projected, shifted.projected)
    assert not torch.allclose(plain.logits, shifted.logits, atol=1e-3)


def test_the_reference_holds_patches_of_every_prototype(tmp_path, monkeypatch):
    monkeypatch.setattr("tpmil.training.reference.PER_PROTOTYPE", 20)
    config = lesson_in(tmp_path, epochs=5)
    network = fit(config, FeatureReader()).network
    reference = make_reference(network, config.train, FeatureReader(), (0,))
    nearest = network.distances(network.project(reference.features)).argmin(1)
    assert nearest.bincount().tolist() == [20, 20, 20]


def test_a_cohort_of_thirty_flags_other_tissue_and_rarely_its_own_kind(tmp_path):
    config, rng = lesson_in(tmp_path, epochs=1, patients=14), np.random.default_rng(1)
    network = fit(config, FeatureReader()).network
    reference = make_reference(network, config.cohort.members, FeatureReader(), (0,))

    def flagged(features):
        return ood_score(features, reference.features, reference.spread) > reference.limit

    assert sum(flagged(bag_of(label, rng)) for label in "AB" * 100) <= 6
    assert flagged(patches("C", 16, rng))


@pytest.mark.parametrize("size", [30, 1000])
@pytest.mark.parametrize("low_tail", [0, 4])
def test_the_limit_flags_about_one_new_slide_in_a_hundred(size, low_tail):
    rng = np.random.default_rng(0)

    def draw(count):
        values = rng.normal(size=count)
        return 20 + values + low_tail * values.clip(max=-0.5)

    limits = [familiarity_limit(draw(size)) for _ in range(200)]
    assert 0.005 < np.mean(draw(20_000)[:, None] > limits) < 0.025
