from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from tests.regions import full_grid, region
from tpmil.annotations.patches import UNKNOWN, UNMARKED
from tpmil.evaluation.outlines import (
    ScoredSlide,
    outline_metrics,
    outlines_are_exhaustive,
    patch_truth,
)

NAMES = "A", "B", "negative"


def slides(count, patches):
    """Their maps are right about two times in three. A tenth of the patches is A or B."""
    rng = np.random.default_rng(0)
    for number in range(count):
        truth = rng.choice([0, 1, 2, UNMARKED, UNKNOWN], patches, p=[0.02, 0.08, 0.4, 0.4, 0.1])
        lean = np.eye(3)[np.where(truth < 0, 2, truth)] * rng.uniform(0.5, 2)
        distances = (9 + rng.normal(size=(patches, 3)) - lean).astype(np.float32)
        yield ScoredSlide(f"patient {number // 2}", truth, distances)


@pytest.mark.parametrize("exhaustive", [False, True])
def test_the_scores_are_scikit_learns_over_all_the_scored_patches(exhaustive):
    cohort = list(slides(12, 3000))
    found = outline_metrics([*cohort, None], NAMES, exhaustive)["by_patch"]
    truth = np.concatenate([each.truth for each in cohort])
    truth[truth == UNMARKED] = 2 if exhaustive else UNKNOWN
    distances, truth = np.vstack([each.distances for each in cohort])[truth >= 0], truth[truth >= 0]
    shown, chances = distances.argmin(1), softmax(-distances.astype(float), 1)
    auc = metrics.roc_auc_score(truth, chances, multi_class="ovr")
    assert found["auc"]["value"] == pytest.approx(auc, abs=1e-4)
    assert found["auc"]["low"] < auc < found["auc"]["high"]
    balanced = metrics.balanced_accuracy_score(truth, shown)
    assert found["balanced_accuracy"]["value"] == pytest.approx(balanced)
    dice = [each["value"] for each in found["dice"].values()]
    assert dice == pytest.approx(metrics.f1_score(truth, shown, average=None))
    assert (found["slides"], found["patients"]) == (12, 6)
    assert list(found["patches"].values()) == np.bincount(truth).tolist()


def test_auc_never_compares_the_patches_of_two_folds():
    one, other = slides(2, 500)
    alone = [outline_metrics([each], NAMES, True)["by_patch"]["auc"] for each in (one, other)]
    both = outline_metrics([replace(one, fold=0), replace(other, fold=1)], NAMES, True)["by_patch"]
    assert both["auc"]["value"] == pytest.approx(np.mean([each["value"] for each in alone]))
    assert alone[0]["low"] is None  # One patient cannot be resampled.


def test_outlines_of_one_class_give_no_auc_and_none_give_no_scores():
    (slide,) = slides(1, 500)
    only_a = replace(slide, truth=np.where(slide.truth == 0, 0, UNMARKED))
    found = outline_metrics([only_a], NAMES, False)["by_patch"]
    assert found["auc"]["value"] is found["dice"]["B"]["value"] is None
    assert outline_metrics([replace(slide, truth=np.full(500, UNMARKED))], NAMES, False) == {}


def test_unmarked_patches_are_other_tissue_only_under_exhaustive_outlines():
    regions = [
        region(name, 100 * n, 0, 100 * n + 100, 100) for n, name in enumerate(["B", "", "C"])
    ]
    assert patch_truth(regions, full_grid(4, 1), NAMES).tolist() == [1, UNKNOWN, UNKNOWN, UNMARKED]
    sparse = [*regions, region("negative", 0, 0, 9, 9)]
    assert outlines_are_exhaustive([regions, regions, sparse])
    assert not outlines_are_exhaustive([regions, sparse])
    assert outlines_are_exhaustive([sparse], "negative")
    assert not outlines_are_exhaustive([regions], "skip")
