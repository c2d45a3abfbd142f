"""Training on slides that are larger than a step."""

import errno
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from tests.cohorts import WIDTH, load_cohort, patches
from tpmil.cohort.members import FeatureReader, read_member
from tpmil.errors import TPMILError
from tpmil.training.loop import TrainingConfig, fit
from tpmil.training.methods import METHODS
from tpmil.training.parallel import one_thread
from tpmil.training.sampling import PatchSampler

PATCHES = 3000


def member_of(features, folder):
    torch.save(features, folder / "slide.pt")
    return read_member("slide", "patient", "A", folder / "slide.pt", folder / "copy")


@pytest.fixture
def numbered(tmp_path):
    """Every feature of a patch is its number, as the order of a file follows the slide's rows."""
    return member_of(torch.arange(PATCHES).float()[:, None].repeat(1, WIDTH), tmp_path)


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """Half of the slides have six patches of tumour, which most random samples miss."""
    folder, rng, rows = tmp_path_factory.mktemp("sparse"), np.random.default_rng(0), []
    (folder / "features").mkdir()
    for number, label in enumerate(["A", "normal"] * 8):
        bag = torch.cat([patches("normal", PATCHES - 6, rng), patches(label, 6, rng)])
        torch.save(bag, folder / "features" / f"s{number}.pt")
        rows.append((f"s{number}", f"p{number}", label))
    sheet = pd.DataFrame(rows, columns=["slide_id", "case_id", "label"])
    sheet.to_csv(folder / "labels.csv", index=False)
    cohort = load_cohort(folder, normal_class="normal", scratch=folder / "scratch")
    val = cohort.select(["s0", "s1", "s2", "s3"])
    train = tuple(member for member in cohort.members if member not in val)
    with one_thread():
        yield TrainingConfig(cohort, train, val, replace(METHODS["tpmil"], epochs=3), (0,))


def test_a_small_deposit_is_found_and_decides_the_verdict(sparse):
    network, rng = fit(sparse, FeatureReader()).network, np.random.default_rng(1)
    normal, tumour = patches("normal", PATCHES, rng), patches("A", 100, rng)
    assert (network.distances(network.project(tumour)).argmin(1) == 0).sum() >= 95
    assert (network.distances(network.project(normal)).argmin(1) == 0).sum() <= 3
    assert network(normal).logits.argmax() == 1
    assert network(torch.cat([normal, tumour[:6]])).logits.argmax() == 0


def test_a_resumed_fit_remembers_what_an_unbroken_one_does(sparse, tmp_path):
    first, both = (
        replace(sparse, method=replace(sparse.method, epochs=epochs, least_steps=20))
        for epochs in (1, 2)
    )
    fit(first, FeatureReader(), tmp_path / "state.pt")
    resumed = fit(both, FeatureReader(), tmp_path / "state.pt")
    assert resumed.history == fit(both, FeatureReader()).history


def test_the_copy_keeps_huge_features_and_small_differences_beside_large_offsets(tmp_path):
    features = torch.randn(PATCHES, 3) * torch.tensor([1e6, 0.01, 0]) + torch.tensor([0, 100, 7])
    member = member_of(features, tmp_path)
    member.path.unlink()
    error = FeatureReader()(member).sort(0).values - features.sort(0).values
    assert (error.abs().amax(0) <= 0.004 * features.std(0)).all()


def test_a_sample_is_spread_over_the_whole_slide(numbered):
    rows = numbered.draw(256, np.random.default_rng(0))
    thirds = torch.histc(FeatureReader()(numbered, rows)[:, 0], 3, 0, PATCHES)
    assert thirds.min() > 60


def test_remembered_patches_come_back_and_stand_only_for_themselves(numbered):
    sampler, rng = PatchSampler(METHODS["tpmil"], FeatureReader(), "cpu"), np.random.default_rng(0)
    first = sampler.for_training(numbered, rng)
    sampler.remember(numbered, torch.tensor([5, 9]))
    second = sampler.for_training(numbered, rng)
    recalled = second.features[second.log_weights == 0, 0]
    assert sorted(recalled) == sorted(first.features[[5, 9], 0])
    assert second.log_weights.exp().sum() == pytest.approx(PATCHES, rel=0.01)


def test_the_published_methods_see_whole_slides(numbered):
    sampler = PatchSampler(METHODS["clam"], FeatureReader(), "cpu")
    assert len(sampler.for_training(numbered, np.random.default_rng(0)).features) == PATCHES


def test_a_disk_too_full_for_the_copy_is_named(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(TPMILError, match=r"is full.*half-precision copy"):
        member_of(torch.randn(PATCHES, WIDTH), tmp_path)
