"""Whether a feature file was made from this slide, and not from another of the same name."""

import numpy as np

from tpmil.features.bag import Bag
from tpmil.slides.coordinates import to_scan
from tpmil.slides.finding import content_key
from tpmil.slides.slide import Slide
from tpmil.slides.tissue import find_tissue


def belongs(bag: Bag, slide: Slide) -> bool:
    """Our files name their slide's content. Other tools' only show where their patches lie."""
    if bag.slide_key:
        return bag.slide_key == content_key(slide.path)
    if bag.grid is None:
        return True
    corners = to_scan(bag.grid.coords, slide.bounds)
    extent = slide.bounds.width, slide.bounds.height
    if (corners > extent).any():
        return False
    found = find_tissue(slide)
    shrink = np.divide(found.mask.shape[::-1], extent)
    starts, ends = np.floor(corners * shrink), np.ceil((corners + bag.grid.size) * shrink)
    covered = np.zeros_like(found.mask)
    for left, top, right, bottom in np.hstack([starts, ends]).clip(0).astype(int).tolist():
        covered[top:bottom, left:right] = True
    # Other tools may take bubbles for tissue, or cut only a marked region, but hardly both.
    on_tissue = (covered & (found.mask | found.ink)).sum() >= covered.sum() / 2
    return bool(on_tissue or (covered & found.mask).sum() >= found.mask.sum() / 2)
