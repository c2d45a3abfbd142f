"""A result's features: all while they are stored, and afterwards the sample that it keeps."""

from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray

from tpmil.analysis.scoring import Analysis
from tpmil.annotations.patches import without_ignored
from tpmil.errors import TPMILError
from tpmil.features.bag import joined
from tpmil.features.files import read_bag
from tpmil.phrases import counted, listed
from tpmil.pipeline.slide.extra_patches import stored_extra
from tpmil.pipeline.slide.task import SlideTask
from tpmil.store.features import FeatureStore
from tpmil.store.results import SAMPLE, load_sample, sample_rows


def stored_features(
    task: SlideTask, analysis: Analysis, wanted: int
) -> tuple[NDArray[np.intp], torch.Tensor]:
    """Patches of an analysis, with their features: all if more are `wanted` than its sample has
    and they are still stored, and otherwise the sample.
    """
    rows, sample = sample_rows(len(analysis)), torch.as_tensor(load_sample(analysis.key))
    if wanted > len(rows):
        with suppress(TPMILError, OSError):  # The sample will do.
            features = _all_features(task, analysis)
            if features is not None and _agree(features[rows], sample):
                return np.arange(len(analysis)), features
    return rows, sample


def sample_note(names: list[str]) -> tuple[str, ...]:
    note = (
        f"For {counted(len(names), 'slide')}, only a sample of {SAMPLE} patches is used, because "
        f"the rest are no longer stored: {listed(names, 3)}."
    )
    return (note,) if names else ()


def _all_features(task: SlideTask, analysis: Analysis) -> torch.Tensor | None:
    given = read_bag(task.record.features) if task.record.features else None
    if given and not analysis.included:
        return without_ignored(given, task.regions).features
    with task.open() as slide:
        assert slide and analysis.grid
        store = FeatureStore(slide, task.model.recipe, task.options.precision, task.folders)
        bag = given or store.find()
        if bag and analysis.included:
            bag = joined([bag, *stored_extra(store, analysis.grid)])
    if bag and bag.grid and (rows := bag.grid.rows_of(analysis.grid)).min() >= 0:
        return bag.select(rows).features
    return None


def _agree(features: torch.Tensor, sample: torch.Tensor) -> bool:
    """Whether they differ by no more than precision can, as those of other weights would."""
    return bool((features - sample).norm() <= 0.1 * sample.norm())
