"""Models for the benchmarks of accuracy, without a run's folder, folds or calibration."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.bags import mix_cohort
from tpmil.analysis.scoring import analyse_bag
from tpmil.cohort.members import FeatureReader
from tpmil.cohort.splits import with_validation
from tpmil.features.bag import Bag
from tpmil.model.model import Model
from tpmil.training.loop import TrainingConfig, best_epoch, fit
from tpmil.training.methods import METHODS
from tpmil.training.reference import make_reference


def fit_model(cohort, seed, read, method=METHODS["tpmil"], kind="fold"):
    """A "fold" sets a fifth of the slides aside to choose its epoch. A "final" model then learns
    from all of them for that many epochs, and a "whole" one for all of the method's epochs.
    """
    config = TrainingConfig(cohort, cohort.members, (), method, (seed,))
    split = with_validation(cohort.rows, cohort.rows[:0], np.random.default_rng(seed))
    fold = replace(config, train=cohort.select(split.train), val=cohort.select(split.val))
    result = fit(config if kind == "whole" else fold, read)
    if kind == "final":
        method = replace(method, epochs=best_epoch(result.history))
        result = fit(replace(config, method=method, seed=(seed, 1)), read)
    reference = make_reference(result.network, cohort.members, read, (seed,))
    about = cohort.classes, method.name, cohort.recipe, cohort.normal_class
    return Model(result.network, *about, reference)


def train(patches, scenario, seed, marked=0, **options):
    """On a cohort that is mixed from these patches. The `options` are those of `fit_model`."""
    with TemporaryDirectory() as folder:
        cohort = mix_cohort(patches, scenario, seed, Path(folder), marked)
        return fit_model(cohort, seed, FeatureReader(), **options)


def analyse(model, features):
    return analyse_bag(Bag("test", torch.from_numpy(features)), model)


def nearest_names(model, features):
    """The name of each patch's nearest prototype."""
    return np.array(model.prototypes)[analyse(model, features).nearest]
