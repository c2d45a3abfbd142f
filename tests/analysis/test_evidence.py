from dataclasses import replace

import numpy as np
import pytest

from tpmil.analysis import evidence
from tpmil.analysis.scoring import Analysis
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
    assert evidence.hotspots(analysis, 1) == [8]
    assert evidence.hotspots(replace(analysis, grid=None)) == [8, 7, 9, 1]


def test_evidence_for_the_runner_up_is_weighed_by_attention():
    analysis = row_of([1, 1, 1, 9, 1, 1, 50], lean=[4, -9, -9, 1, -9, -9, -1])
    assert evidence.runner_up(analysis) == "B"
    assert evidence.runner_up_spots(analysis) == [3, 0, 6]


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
