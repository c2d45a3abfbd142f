from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.cohorts import bag_of, load_cohort, patches, write_cohort
from tpmil.analysis.familiarity import ood_score
from tpmil.cohort.members import FeatureReader
from tpmil.model.model import Model
from tpmil.training.loop import Epoch, TrainingConfig, best_epoch, fit, has_stalled
from tpmil.training.methods import METHODS
from tpmil.training.parallel import one_thread
from tpmil.training.reference import familiarity_limit, make_reference


@pytest.fixture(autouse=True)
def single_threaded():
    with one_thread():
        yield


def config_in(folder, method="tpmil", epochs=3, labels=("A", "B"), patients=6, **options):
    write_cohort(folder, labels, patients)
    cohort = load_cohort(folder, **options)
    val = cohort.members[3::4]
    train = tuple(member for member in cohort.members if member not in val)
    return TrainingConfig(cohort, train, val, replace(METHODS[method], epochs=epochs), (0,))


def swapped(members):
    """With its labels swapped, a validation set only gets worse."""
    return tuple(replace(m, label="A" if m.label == "B" else "B") for m in members)


def same_weights(one, other):
    return all(map(torch.equal, one.state_dict().values(), other.state_dict().values()))


@pytest.mark.parametrize("labels", [("A", "B", "C"), ("A", "B", "normal"), ("A", "normal")])
def test_slide_labels_alone_put_each_tissue_at_its_own_prototype(tmp_path, labels):
    normal = "normal" if "normal" in labels else None
    config = config_in(tmp_path, epochs=5, labels=labels, normal_class=normal)
    network, rng = fit(config, FeatureReader()).network, np.random.default_rng(1)
    names = Model(network, labels, "tpmil", config.cohort.recipe, normal).prototypes
    for index, name in enumerate(names):
        tissue = patches(name.replace("negative", "normal"), 100, rng)
        assert (network.distances(network.project(tissue)).argmin(1) == index).sum() >= 95


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_to_tell_slides_apart(tmp_path, method):
    history = fit(config_in(tmp_path, method, epochs=4), FeatureReader()).history
    assert history[-1].val_accuracy == 1
    assert history[-1].val_loss < history[0].val_loss


def test_the_epoch_with_the_lowest_validation_loss_is_kept(tmp_path):
    config = config_in(tmp_path, "abmil")
    result = fit(replace(config, val=swapped(config.val)), FeatureReader())
    first = fit(replace(config, method=replace(config.method, epochs=1)), FeatureReader())
    assert best_epoch(result.history) == 1
    assert same_weights(result.network, first.network)


def test_a_rare_class_is_drawn_as_often_as_a_common_one(tmp_path):
    config, drawn, read = config_in(tmp_path, "abmil", epochs=25), Counter(), FeatureReader()

    def counting(member, **options):
        drawn[member.label] += 1
        return read(member)

    fit(replace(config, train=config.cohort.members[:8], val=()), counting)  # Seven A and one B.
    assert 0.4 < drawn["B"] / drawn.total() < 0.6


@pytest.mark.parametrize("method", ["tpmil", "clam"])
def test_an_interrupted_fit_goes_on_to_the_same_weights(tmp_path, method):
    config, state, shares = config_in(tmp_path, method), tmp_path / "state.pt", []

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
    config, read = config_in(tmp_path, epochs=1), FeatureReader()
    network, seen = fit(config, read).network, torch.cat(list(map(read, config.train)))
    torch.testing.assert_close(network.mean, seen.mean(0))
    torch.testing.assert_close(network.std, seen.std(0, correction=0))


def curve(*losses, unsettled=0):
    return [Epoch(n, 0, loss, settled=n > unsettled) for n, loss in enumerate(losses, 1)]


def test_an_epoch_is_not_kept_before_the_map_has_settled():
    assert best_epoch(curve(0.1, 0.2, 0.4, 0.3, 0.5, unsettled=2)) == 4
    assert best_epoch(curve(0.1, 0.2, unsettled=2)) == 2


def test_only_settled_epochs_without_gain_use_up_the_patience():
    assert has_stalled(curve(0.5, 0.3, 0.4, 0.2999), patience=2)
    assert not has_stalled(curve(0.5, 0.3, 0.4, 0.29), patience=2)
    assert not has_stalled(curve(0.1, 0.2, 0.3, 0.4, unsettled=2), patience=2)
    assert not has_stalled(curve(0.1, 0.2, 0.3, 0.4), patience=0)


def test_training_stops_when_validation_has_stopped_improving(tmp_path):
    config = config_in(tmp_path, epochs=20)
    method = replace(config.method, settling_steps=200, patience=2)
    history = fit(replace(config, method=method, val=swapped(config.val)), FeatureReader()).history
    assert [point.settled for point in history[:2]] == [False, True]
    assert len(history) == best_epoch(history) + 2 < 10


@pytest.mark.parametrize(("normal", "settled"), [(None, [False, False, True]), ("B", [False] * 3)])
def test_a_cohort_of_few_patches_settles_sooner(tmp_path, normal, settled):
    # Eleven slides, of which a step sees half, are seen twelve times in 264 steps.
    history = fit(config_in(tmp_path, normal_class=normal), FeatureReader()).history
    assert [point.settled for point in history] == settled


def test_half_precision_learns_the_same_map(tmp_path, monkeypatch):
    config, tissue = config_in(tmp_path, epochs=1), bag_of("A", np.random.default_rng(1))
    networks = []
    for dtype in torch.float32, torch.bfloat16:
        monkeypatch.setattr("tpmil.training.tied.fastest_dtype", lambda *_, dtype=dtype: dtype)
        networks.append(fit(config, FeatureReader()).network)
    assert not same_weights(*networks)
    full, half = (network.distances(network.project(tissue)) for network in networks)
    torch.testing.assert_close(full, half, rtol=0.05, atol=0)


def test_the_reference_holds_patches_of_every_prototype(tmp_path, monkeypatch):
    monkeypatch.setattr("tpmil.training.reference.PER_PROTOTYPE", 20)
    config = config_in(tmp_path, epochs=5)
    network = fit(config, FeatureReader()).network
    reference = make_reference(network, config.train, FeatureReader(), (0,))
    nearest = network.distances(network.project(reference.features)).argmin(1)
    assert nearest.bincount().tolist() == [20, 20, 20]


def test_a_cohort_of_thirty_flags_other_tissue_and_rarely_its_own_kind(tmp_path):
    config, rng = config_in(tmp_path, epochs=1, patients=14), np.random.default_rng(1)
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
