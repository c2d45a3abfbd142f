"""Finding pen marks, and anything else that is too dark to see through."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tpmil.slides.coordinates import Box, from_scan
from tpmil.slides.masks import (
    Mask,
    Planes,
    blur,
    close,
    extremes,
    grow,
    near,
    pieces,
    shrink,
    texture,
)
from tpmil.slides.slide import Slide

_STROKE_LENGTH = 6  # In widths.
_CLOSE_UPS = 7
_CLOSE_UP_SIDE = 64  # Level-0 pixels.
_MAX_MARKS = 30
_LONGEST_FADE = 48  # Pixels of the overview, from where the mark is plain.


def find_ink(slide: Slide, colours: Planes, density: Planes) -> Mask:
    """`colours` and their optical `density` cover the slide's bounds."""
    red, green, blue = (plane.astype(np.int16) for plane in colours)
    low, high = extremes(density)
    brightest = extremes(colours)[1]
    # No mixture of haematoxylin and eosin lets much more green through than red.
    blue_or_green = (green - red > 28) | (green - red > 12) & (blue - green < 10)
    navy = (blue - red > 80) & (red < 90) & (red - green < 8)
    brown_stain = (red - green > 8) & (green - blue > 4)
    black = (brightest < 50) | (brightest < 140) & (low > 0.7 * high) & ~brown_stain
    ink = _solid(blue_or_green | navy | black)

    # Tissue can have these colours too, so they count only beside ink or in the shape of a mark.
    bluish = (green - red > 12) | (blue - red > 70) & (red - green < 8)
    blood_red = (red - green > 80) & (3 * (blue - green) < red - green)
    orange_or_violet = (red - blue > 130) | (blue - green > 140) & (blue > red)
    if ink.any():
        ink |= grow(shrink(ink, 1), 8) & (bluish | _solid(brightest < 95))
        pale_blue = (green - red > 4) & (blue - green > 8)
        dusky = (low > 0.7) & (low > 0.55 * high) | (low > 0.25) & (low > 0.75 * high)
        ink |= _faded_stretches(ink, _solid(pale_blue | dusky & ~brown_stain))
    suspects = grow(shrink(bluish | blood_red | orange_or_violet, 2), 2)
    ink |= _pen_shaped(slide, suspects, glass=high < 0.1)
    # A mark fades over its last pixels, through colours that stains have too.
    return grow(close(ink, 2), 2)


def _solid(mask: Mask) -> Mask:
    """Without specks, such as pigment or a clump of nuclei."""
    return mask & grow(blur(mask.astype(np.float32), 5) > 0.55, 2)


def _faded_stretches(ink: Mask, faded: Mask) -> Mask:
    """Where a pen ran dry. Tissue of the same colour goes on further from the mark."""
    marks = shrink(ink, 2)
    faded = faded & ~ink
    return pieces(faded, near(marks, 5)) & ~pieces(faded, ~near(marks, _LONGEST_FADE))


def _pen_shaped(slide: Slide, suspects: Mask, glass: Mask) -> Mask:
    """The suspects that lie on glass and hold no cells, or cross tissue in a long even stroke."""
    ink = np.zeros_like(suspects)
    if suspects.all() or not suspects.any():  # Either way, nothing has an outline.
        return ink
    labels, _ = ndimage.label(suspects)
    depth = cv2.distanceTransform(suspects.view(np.uint8), cv2.DIST_L2, 5)
    rim = suspects & ~shrink(suspects, 1)
    beside_glass = grow(glass, 5)
    windows = ndimage.find_objects(labels)
    step = slide.bounds.width / suspects.shape[1]
    for index in np.argsort(-np.bincount(labels[suspects])[1:])[:_MAX_MARKS]:
        window = windows[index]
        mark = labels[window] == index + 1
        depths = depth[window] * mark
        width = 2 * float(depths.max())
        outline = mark & rim[window]
        if (outline & beside_glass[window]).sum() > outline.sum() / 2:
            # Shape says nothing here: a needle biopsy is a stroke too.
            spine = np.argwhere(depths > width / 3) + np.add(
                (window[0].start, window[1].start), 0.5
            )
            points = spine[:: -(-len(spine) // _CLOSE_UPS), ::-1] * step
            side = int(np.clip(width * step / 2, 4, _CLOSE_UP_SIDE))
            is_ink = np.mean([_is_featureless(slide, point, side) for point in points]) > 0.3
        else:
            # Depth falls evenly from a stroke's spine; a haemorrhage has thick parts and thin.
            is_ink = mark.sum() > _STROKE_LENGTH * width**2 and depths[mark].mean() > 0.18 * width
        if is_ink:
            ink[window] |= mark
    return grow(ink, 1)


def _is_featureless(slide: Slide, scan_point: NDArray[np.float64], side: int) -> bool:
    x, y = from_scan(scan_point.astype(int) - side // 2, slide.bounds).tolist()
    close_up = slide.view(Box(x, y, side, side), (side // 2, side // 2))
    return bool(np.median(texture(close_up).max(axis=2)) < 2)
