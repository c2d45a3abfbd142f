"""Whether a feature file was made from this slide, and not from another of the same name."""

import numpy as np

from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.slides.coordinates import to_scan
from tpmil.slides.grid import PatchGrid
from tpmil.slides.identity import content_key
from tpmil.slides.masks import Mask
from tpmil.slides.slide import Slide
from tpmil.slides.tissue import find_tissue

_USUAL_DOWNSAMPLES = 2, 4, 8, 16, 32
_GOOD_FIT = 0.6  # Intersection over union.


def is_made_from(bag: Bag, slide: Slide) -> bool:
    """Our files name their slide's content. Other tools' only show where their patches lie.

    Raises TPMILError for patches that are this slide's, but are not counted in level-0 pixels.
    """
    if bag.slide_key:
        return bag.slide_key == content_key(slide.path)
    if bag.grid is None:
        return True
    if not _is_within(bag.grid, slide):
        return False
    found = find_tissue(slide)
    _check_level(bag.grid, slide, found.mask)
    covered = _covered(bag.grid, slide, found.mask)
    # Other tools may take bubbles for tissue, or cut only a marked region, but hardly both.
    on_tissue = (covered & (found.mask | found.ink)).sum() >= covered.sum() / 2
    return bool(on_tissue or (covered & found.mask).sum() >= found.mask.sum() / 2)


def _check_level(grid: PatchGrid, slide: Slide, tissue: Mask) -> None:
    """Coordinates of a smaller level crowd into one corner, where they can pass for a region."""

    def fit(factor: float) -> float:
        enlarged = PatchGrid((grid.coords * factor).astype(np.int64), round(grid.size * factor))
        if not _is_within(enlarged, slide):
            return 0
        covered = _covered(enlarged, slide, tissue)
        return int((covered & tissue).sum()) / max(1, int((covered | tissue).sum()))

    factors = *_USUAL_DOWNSAMPLES, *slide.downsamples, 1 / (slide.mpp or 1)
    best, factor = max((fit(factor), factor) for factor in factors if factor > 1.5)
    if best >= _GOOD_FIT and best >= 2 * fit(1):
        raise TPMILError(
            f"The patches in the feature file for {slide.path.name} fit its tissue only when their "
            f"coordinates are multiplied by {factor:.3g}. They were probably counted on a smaller "
            "level of the pyramid, or in microns. Save them in level-0 pixels, or use no features."
        )


def _is_within(grid: PatchGrid, slide: Slide) -> bool:
    corners = to_scan(grid.coords, slide.bounds)
    return bool((corners <= (slide.bounds.width, slide.bounds.height)).all())


def _covered(grid: PatchGrid, slide: Slide, like: Mask) -> Mask:
    """Where the patches lie, as a mask of the same size as `like`."""
    corners = to_scan(grid.coords, slide.bounds)
    shrink = np.divide(like.shape[::-1], (slide.bounds.width, slide.bounds.height))
    starts, ends = np.floor(corners * shrink), np.ceil((corners + grid.size) * shrink)
    covered = np.zeros_like(like)
    for left, top, right, bottom in np.hstack([starts, ends]).clip(0).astype(int).tolist():
        covered[top:bottom, left:right] = True
    return covered
