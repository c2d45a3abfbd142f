"""A map from marked patches alone: a new one, or a trained one corrected."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.cohorts import load_cohort, patches, write_cohort
from tpmil.analysis.scoring import analyse_bag
from tpmil.cohort.members import FeatureReader
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.recipe import Recipe
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.model.model import Model
from tpmil.training.examples import Examples
from tpmil.training.loop import TrainingConfig, fit
from tpmil.training.methods import METHODS
from tpmil.training.reference import make_reference
from tpmil.training.teaching import taught_model

TISSUES = "A", "B", "C", "normal"


def examples(count=10, **tissues):
    rng = np.random.default_rng(0)
    marked = {name: patches(tissue, count, rng) for name, tissue in tissues.items()}
    return Examples(marked, torch.cat([patches(each, 50, rng) for each in TISSUES]), 1, Recipe())


def calls(model):
    """What each tissue is called on nearly all of its new patches."""
    rng, called = np.random.default_rng(1), []
    for tissue in TISSUES:
        counts = np.bincount(analyse_bag(Bag("s", patches(tissue, 100, rng)), model).nearest)
        called.append(model.prototypes[counts.argmax()] if counts.max() >= 95 else None)
    return called


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    write_cohort(folder := tmp_path_factory.mktemp("cohort"))
    cohort, method = load_cohort(folder), replace(METHODS["tpmil"], epochs=3)
    network = fit(TrainingConfig(cohort, cohort.members, (), method, (0,)), FeatureReader()).network
    reference = make_reference(network, cohort.members, FeatureReader(), (0,))
    return Model(network, cohort.classes, "tpmil", cohort.recipe, None, reference)


def test_a_projection_is_learnt_so_a_loud_feature_that_means_nothing_does_not_decide():
    given, rng = examples(30, Tumour="A", negative="normal"), np.random.default_rng(2)

    def stained(features):
        return features + torch.tensor(rng.normal(0, 8, (len(features), 1))).float()

    marked = {name: stained(each) for name, each in given.marked.items()}
    model = taught_model(replace(given, marked=marked, unmarked=given.unmarked[:0]))
    analysis = analyse_bag(Bag("s", stained(patches("A", 200, rng))), model)
    assert (analysis.nearest == 0).mean() > 0.9  # The nearest class mean gets about half.


def test_one_patch_of_each_class_is_enough_and_one_class_is_not():
    assert calls(taught_model(examples(1, b="B", negative="normal", a="A", c="C"))) == [
        *"abc",
        "negative",
    ]
    with pytest.raises(TPMILError, match="regions of two classes"):
        taught_model(examples(a="A"))


@pytest.mark.parametrize("name", ["A", "B", "negative", "Crease"])
def test_a_correction_changes_the_marked_tissue_and_no_other(trained, name):
    corrected = taught_model(examples(**{name: "C"}), trained)
    assert calls(corrected) == ["A", "B", name, "negative"]
    assert corrected.prototypes[:2] + corrected.prototypes[-1:] == trained.prototypes


def test_a_corrected_model_has_no_verdict_and_can_be_saved_and_corrected_again(trained, tmp_path):
    write_checkpoint(taught_model(examples(Crease="C"), trained), tmp_path / "a.safetensors")
    model = read_checkpoint(tmp_path / "a.safetensors")
    analysis = analyse_bag(Bag("s", 100 + patches("A", 5, np.random.default_rng(0))), model)
    assert (analysis.prediction, analysis.warnings, len(analysis.probabilities)) == (None, [], 0)
    assert (model.calibration, model.description.auc) == (None, None)
    assert calls(model) == ["A", "B", "Crease", "negative"]
    again = taught_model(examples(30, negative="B"), model)
    assert calls(again) == ["A", "negative", "Crease", "negative"]
