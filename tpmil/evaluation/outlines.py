"""How well prototype maps agree with outlines that people drew: `by_patch` in metrics.json.

A cohort has millions of patches, so each patient's are first summed into counts, and the patients
are then resampled as they are for the scores by slide.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

from tpmil.analysis.scoring import Analysis
from tpmil.annotations.annotation import Annotation
from tpmil.annotations.patches import UNMARKED, patch_classes
from tpmil.evaluation.metrics import Floats, commonest, estimates, patient_weights, weighted_auc
from tpmil.model.model import NEGATIVE
from tpmil.slides.grid import PatchGrid

SKIP = "skip"
UNMARKED_CHOICES = "auto", NEGATIVE, SKIP
# Of each side of an AUC. Scores between two of them tie, which moves it by under 0.001.
_QUANTILES = 1024


@dataclass(frozen=True)
class ScoredSlide:
    """`truth` [M] is that of `patch_truth`."""

    patient: str
    truth: NDArray[np.intp]
    distances: NDArray[np.float32]
    fold: int | None = None


def scored_slide(
    analysis: Analysis, annotations: Sequence[Annotation], patient: str, fold: int | None = None
) -> ScoredSlide | None:
    """None if there is no map to score."""
    if analysis.grid is None or not analysis.prototypes:
        return None
    truth = patch_truth(annotations, analysis.grid, analysis.prototypes)
    return ScoredSlide(patient, truth, analysis.distances, fold)


def patch_truth(
    annotations: Sequence[Annotation], grid: PatchGrid, prototypes: Sequence[str]
) -> NDArray[np.intp]:
    """Each patch's place in `prototypes` by the outlines, and below 0 where it is not scored."""
    # Something was seen in a region without a class, so its patches are not simply unmarked.
    named = [each if each.name else replace(each, name="?") for each in annotations]
    return patch_classes(named, grid, prototypes)


def outlines_are_exhaustive(slides: Iterable[Sequence[Annotation]], unmarked: str = "auto") -> bool:
    """Whoever outlines all the tumour has no need to outline other tissue as well."""
    if unmarked != "auto":
        return unmarked == NEGATIVE
    names = [{each.name for each in own if each.is_mark} for own in slides]
    return 2 * sum(NEGATIVE in own for own in names) < sum(map(bool, names))


def outline_metrics(
    slides: Iterable[ScoredSlide | None], prototypes: Sequence[str], exhaustive: bool
) -> dict[str, Any]:
    """The entry `by_patch`, or no entry if no patch can be scored.

    If the outlines are `exhaustive`, whatever they leave out is other tissue.
    """
    other = prototypes.index(NEGATIVE) if exhaustive and NEGATIVE in prototypes else UNMARKED
    filled = (replace(s, truth=np.where(s.truth == UNMARKED, other, s.truth)) for s in slides if s)
    scored = [each for each in filled if (each.truth >= 0).any()]
    if not scored:
        return {}
    weights = np.concatenate(list(patient_weights([each.patient for each in scored])))
    counts = np.tensordot(weights, [_confusion(each) for each in scored], 1)  # [B, truth, map]
    right, true, called = counts.diagonal(axis1=1, axis2=2), counts.sum(2), counts.sum(1)
    folds = pd.DataFrame({"fold": [each.fold for each in scored]}).groupby("fold", dropna=False)
    with np.errstate(invalid="ignore"):
        aucs = [_macro_auc([scored[n] for n in f], weights[:, f]) for f in folds.indices.values()]
        overall = {
            "auc": pd.DataFrame(aucs).mean().to_numpy(),
            "accuracy": right.sum(1) / true.sum(1),
            "balanced_accuracy": (right / true)[:, true[0] > 0].mean(1),
        }
        by_class = {
            "sensitivity": right / true,
            "predictive_value": right / called,
            # A class that was never outlined has no Dice, whatever the map shows.
            "dice": np.where(true > 0, 2 * right / (true + called), np.nan),
        }
    scores: dict[str, Any] = dict(zip(overall, estimates(overall.values()), strict=True))
    for name, samples in by_class.items():
        scores[name] = dict(zip(prototypes, estimates(samples.T), strict=True))
    confusion = counts[0].round().astype(int)
    counted = {
        "commonest": commonest(confusion.sum(1), prototypes),
        "slides": len(scored),
        "patients": len({each.patient for each in scored}),
        "patches": dict(zip(prototypes, confusion.sum(1).tolist(), strict=True)),
        "confusion": confusion.tolist(),
        "unmarked": SKIP if other == UNMARKED else NEGATIVE,
    }
    return {"by_patch": scores | counted}


def _confusion(slide: ScoredSlide) -> NDArray[np.intp]:
    count, known = slide.distances.shape[1], slide.truth >= 0
    cells = count * slide.truth[known] + slide.distances[known].argmin(1)
    return np.bincount(cells, minlength=count**2).reshape(count, count)


def _macro_auc(slides: Sequence[ScoredSlide], weights: Floats) -> Floats:
    """Each outlined class against the rest, by its odds under a softmax of negative distances."""
    aucs = []
    present = np.unique(np.concatenate([np.unique(each.truth) for each in slides]))
    if len(present := present[present >= 0]) < 2:
        return np.full(len(weights), np.nan)
    for place in present:
        positives, negatives = [], []
        for each in slides:
            truth, distances = each.truth[each.truth >= 0], each.distances[each.truth >= 0]
            odds = -distances[:, place] - logsumexp(-np.delete(distances, place, 1), 1)
            positives.append(odds[truth == place])
            negatives.append(odds[truth != place])
        edges = np.union1d(_quantiles(positives), _quantiles(negatives))
        counts = [
            weights @ [np.bincount(edges.searchsorted(own), minlength=len(edges)) for own in side]
            for side in (positives, negatives)
        ]
        is_positive = np.repeat([True, False], len(edges))
        aucs.append(weighted_auc(is_positive, np.tile(edges, 2), np.hstack(counts)))
    return np.mean(aucs, 0)


def _quantiles(scores: Sequence[Floats]) -> Floats:
    """They include the largest score, and all of them if there are few."""
    ranked = np.sort(np.concatenate(scores))
    return ranked[np.linspace(0, len(ranked) - 1, _QUANTILES).round().astype(int)]
