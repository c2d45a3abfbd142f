"""The features of a cohort's slides, decoded once into a form that training can sample."""

import errno
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil.annotations.annotation import Annotation
from tpmil.annotations.patches import ignored, patch_classes, without_misplaced
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.files import read_bag
from tpmil.features.recipe import Recipe
from tpmil.model.network import floored

# A slide with more patches than this gets a copy that can be read in parts.
LARGE_BAG = 1024
# Each training process keeps this many bytes of the other slides' features.
CACHE_BYTES = 2**30

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class LabelledSlide:
    """One slide of the cohort. `mean` and `variance` [D] are over its `patches`.

    `shuffled` is a large slide's copy: its standardised features in float16, in random order. Any
    run of its rows is a random sample that costs one read, whichever tool wrote the original.

    Its `regions` leave out `ignored` patches, and `kept` are the rows of its file that remain.
    `marks` has the rows that are marked as each prototype, numbered as `FeatureReader` takes them.
    """

    slide_id: str
    case_id: str
    label: str
    path: Path
    patches: int
    mean: NDArray[np.float32] = field(repr=False, compare=False)
    variance: NDArray[np.float32] = field(repr=False, compare=False)
    checksum: int
    recipe: Recipe
    synthetic: bool
    is_sample: bool = False
    shuffled: Path | None = None
    regions: tuple[Annotation, ...] = field(default=(), repr=False, compare=False)
    kept: Rows | None = field(default=None, repr=False, compare=False)
    ignored: int = 0
    marks: dict[int, Rows] = field(default_factory=dict, repr=False, compare=False)

    def bag(self) -> Bag:
        """From the slide's own file, in full precision."""
        bag = read_bag(self.path)
        return bag if self.kept is None else bag.select(self.kept)

    def draw(self, count: int, rng: np.random.Generator) -> Rows:
        """The rows of `count` random patches, or of all if there are no more."""
        if self.shuffled and count < self.patches:
            return (rng.integers(self.patches) + np.arange(count)) % self.patches
        return rng.permutation(self.patches)[:count]


def read_member(
    slide_id: str,
    case_id: str,
    label: str,
    path: Path,
    copy: Path | None = None,
    regions: tuple[Annotation, ...] = (),
    prototypes: Sequence[str] = (),
) -> LabelledSlide:
    """Read a slide's feature file. If the slide is large, its shuffled copy goes to `copy`.

    `regions` are dropped if the file does not say where its patches lie, and marks that mostly miss
    the tissue.
    """
    bag, kept, classes = read_bag(path), None, np.empty(0, np.int64)
    whole, checksum = len(bag), zlib.crc32(np.ascontiguousarray(bag.features.numpy()).data)
    if regions and bag.grid is not None:
        regions = without_misplaced(regions, bag)
        kept = np.flatnonzero(~ignored(regions, bag.grid))
        if not len(kept):
            raise TPMILError(
                f"Ignore regions cover all of {slide_id}. Delete one, or leave the slide out."
            )
        classes, bag = patch_classes(regions, bag.grid[kept], prototypes), bag.select(kept)
    features = np.ascontiguousarray(bag.features.numpy())
    mean = features.mean(0)
    centred = features - mean
    variance = np.einsum("md,md->d", centred, centred) / len(bag)
    statistics = len(bag), mean, variance, checksum
    origin = bag.recipe, bag.synthetic, bool(bag.sampled_from)
    member = LabelledSlide(slide_id, case_id, label, path, *statistics, *origin)
    if kept is not None:
        member = replace(member, regions=regions, kept=kept, ignored=whole - len(bag))
        member = replace(member, marks=_by_class(classes))
    if copy is None or len(bag) <= LARGE_BAG:
        return member
    # Standardised first, because float16 would lose features that are huge or have a large offset.
    rows = torch.from_numpy(centred).div_(_scale(member)).half().numpy()
    order = np.random.default_rng(checksum).permutation(len(bag))
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(rows[order].data)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise TPMILError(
            f"The disk of {copy.parent} is full. While it runs, training needs room there for a "
            "half-precision copy of the features. Free some, or put the run on another disk."
        ) from error
    marks = _by_class(classes[order]) if member.marks else {}
    return replace(member, shuffled=copy, marks=marks)


def _by_class(classes: Rows) -> dict[int, Rows]:
    """From what `patch_classes` gives."""
    return {n: np.flatnonzero(classes == n) for n in np.unique(classes[classes >= 0]).tolist()}


class FeatureReader:
    """Reads a slide's features, or some rows of them. Small slides stay in memory while they fit:
    training draws at random, so evicting one would gain nothing.
    """

    def __init__(self, capacity: int = CACHE_BYTES) -> None:
        self._capacity = capacity
        self._kept: dict[Path, Tensor] = {}

    def __call__(
        self, member: LabelledSlide, rows: Rows | slice = slice(None), device: str = "cpu"
    ) -> Tensor:
        if not member.shuffled:
            return self._whole(member)[rows].to(device)
        stored = np.memmap(member.shuffled, np.float16, "c").reshape(member.patches, -1)
        # Widened on the device, so that half as many bytes travel to a GPU.
        features = torch.from_numpy(stored[rows]).to(device).float()
        scale, mean = _scale(member).to(device), torch.from_numpy(member.mean).to(device)
        return features.mul_(scale).add_(mean)

    def _whole(self, member: LabelledSlide) -> Tensor:
        if member.path in self._kept:
            return self._kept[member.path]
        features = member.bag().features
        if features.nbytes <= self._capacity:
            self._kept[member.path] = features
            self._capacity -= features.nbytes
        return features


def samples_among(members: Sequence[LabelledSlide]) -> tuple[int, int]:
    """The patches of the largest sample, and how many slides are samples."""
    sizes = [member.patches for member in members if member.is_sample]
    return max(sizes, default=0), len(sizes)


def marks_among(members: Sequence[LabelledSlide]) -> tuple[int, int]:
    """How many patches are marked, and on how many slides."""
    counts = [sum(map(len, member.marks.values())) for member in members if member.marks]
    return sum(counts), len(counts)


def moments(members: Sequence[LabelledSlide]) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation [D] over all patches of these slides."""
    weights = [member.patches for member in members]
    means = np.array([member.mean for member in members], np.float64)
    mean = np.average(means, 0, weights)
    variances = np.array([member.variance for member in members]) + (means - mean) ** 2
    std = floored(np.sqrt(np.average(variances, 0, weights)))
    return torch.tensor(mean).float(), torch.tensor(std).float()


def _scale(member: LabelledSlide) -> Tensor:
    return torch.from_numpy(member.variance).sqrt().clamp_min(1e-12)
