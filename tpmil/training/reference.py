"""The reference patches that a checkpoint keeps, and how far from them a slide may lie."""

import math
from collections.abc import Sequence

import numpy as np
import scipy  # Its parts load at their first use, and not as the app starts.
import torch
from torch import Tensor

from tpmil.analysis.familiarity import ood_score
from tpmil.cohort.members import LARGE_BAG, FeatureReader, LabelledSlide, moments
from tpmil.model.model import Reference
from tpmil.model.network import Network

PER_PROTOTYPE = 200
_PERCENTILE = 0.99
# The reference is drawn from about this many patches, enough to hold 200 of a tumour at 0.1%.
_CANDIDATES = 200_000


def make_reference(
    network: Network, members: Sequence[LabelledSlide], read: FeatureReader, seed: tuple[int, ...]
) -> Reference:
    """Draw reference patches from these slides, and measure each slide as if it were new."""
    rng = np.random.default_rng(seed)
    features, owners = _draw(network, members, read, rng)
    cases = np.array([member.case_id for member in members])[owners]
    _, spread = moments(members)
    distances = [
        ood_score(read(member, member.draw(LARGE_BAG, rng)), features[others], spread)
        for member in members
        if (others := torch.from_numpy(cases != member.case_id)).any()
    ]
    return Reference(features, spread, familiarity_limit(distances))


def familiarity_limit(distances: Sequence[float]) -> float:
    """The distance that one new slide in a hundred will exceed.

    A small cohort does not reach its own 99th percentile: one new slide in 31 lies beyond all of
    30. Its limit is raised to the prediction bound of a normal curve, fitted to the upper half
    alone because the lower half often has a long tail.
    """
    limit, count = np.quantile(distances, _PERCENTILE), len(distances)
    if 2 <= count < 100:
        median = np.median(distances)
        spread = np.sqrt(2 * np.mean(np.maximum(np.subtract(distances, median), 0) ** 2))
        limit = max(limit, median + scipy.stats.t.ppf(_PERCENTILE, count / 2) * spread)
    return float(limit)


@torch.no_grad()
def _draw(
    network: Network,
    members: Sequence[LabelledSlide],
    read: FeatureReader,
    rng: np.random.Generator,
) -> tuple[Tensor, list[int]]:
    """A random sample of the patches nearest each prototype, and the slide that each is from.

    This is reservoir sampling: every patch gets a random priority and the lowest ones stay, so that
    only one slide at a time is in memory.
    """
    prototypes = len(network.prototypes)
    capacity = (
        PER_PROTOTYPE if prototypes else PER_PROTOTYPE * (network.classifier.out_features + 1)
    )
    kept: list[list[tuple[float, int, Tensor]]] = [[] for _ in range(prototypes or 1)]
    for owner, member in enumerate(members):
        features = read(member, member.draw(math.ceil(_CANDIDATES / len(members)), rng))
        priorities = rng.random(len(features))
        nearest = np.zeros(len(features))
        if prototypes:
            nearest = network.distances(network.project(features)).argmin(1).numpy()
        for group, sample in enumerate(kept):
            threshold = sample[-1][0] if len(sample) == capacity else 1
            entrants = np.flatnonzero((nearest == group) & (priorities < threshold))
            entrants = entrants[priorities[entrants].argsort()[:capacity]]
            sample += [(priorities[index], owner, features[index].clone()) for index in entrants]
            sample[:] = sorted(sample, key=lambda entry: entry[0])[:capacity]
    _, owners, patches = zip(*(entry for sample in kept for entry in sample), strict=True)
    return torch.stack(patches), list(owners)
