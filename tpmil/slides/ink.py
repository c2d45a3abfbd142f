"""Finding pen marks, and anything else that is too dark to see through."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tpmil.slides.coordinates import Box, from_scan
from tpmil.slides.masks import Mask, blur, close, extremes, grow, shrink, texture
from tpmil.slides.readers.reader import Pixels
from tpmil.slides.slide import Slide

_STROKE_LENGTH = 6  # In widths.
_CLOSE_UP = 32  # Level-0 pixels.
_MAX_MARKS = 50


def find_ink(slide: Slide, pixels: Pixels, density: NDArray[np.float32]) -> Mask:
    """`pixels` and their optical `density` cover the slide's bounds."""
    red, green, blue = cv2.split(pixels.astype(np.int16))
    low, high = extremes(density)
    brightest = extremes(pixels)[1]
    # No mixture of haematoxylin and eosin lets much more green through than red.
    green_ink = (green - red > 12) & (green - blue > -25)
    blue_ink = (blue - red > 70) & (red - green < 8) | (green - red > 25)
    brown_stain = (red - green > 8) & (green - blue > 4)
    black_ink = (brightest < 50) | (brightest < 140) & (low > 0.7 * high) & ~brown_stain
    warm = (red - green > 80) & (3 * (blue - green) < red - green) | (red - blue > 130)
    violet = (blue - green > 140) & (blue > red)
    ink = _solid(green_ink | blue_ink | black_ink)
    # Over tissue, black ink takes on the purple of a dark tumour: only its neighbours tell.
    ink |= grow(shrink(ink, 1), 8) & _solid(brightest < 95)
    ink |= _pen_shaped(slide, grow(shrink(warm | violet, 2), 2), glass=high < 0.1)
    # A mark fades over its last pixels, through colours that stains have too.
    return grow(close(ink, 2), 2)


def _solid(mask: Mask) -> Mask:
    """Without specks, such as pigment or a clump of nuclei."""
    return mask & grow(blur(mask.astype(np.float32), 5) > 0.55, 2)


def _pen_shaped(slide: Slide, suspects: Mask, glass: Mask) -> Mask:
    """Red ink has the colour of blood. It is ink in a stroke, or on glass with no cells in it."""
    ink = np.zeros_like(suspects)
    if not suspects.any():
        return ink
    labels, _ = ndimage.label(suspects)
    depth = cv2.distanceTransform(suspects.view(np.uint8), cv2.DIST_L2, 5)
    rim = suspects & ~shrink(suspects, 1)
    beside_glass = grow(glass, 5)
    windows = ndimage.find_objects(labels)
    for index in np.argsort(-np.bincount(labels[suspects])[1:])[:_MAX_MARKS]:
        window = windows[index]
        mark = labels[window] == index + 1
        depths = depth[window] * mark
        width = 2 * depths.max()
        # Depth falls evenly from a stroke's spine; a haemorrhage has thick parts and thin ones.
        stroke = mark.sum() > _STROKE_LENGTH * width**2 and depths[mark].mean() > 0.18 * width
        outline = mark & rim[window]
        on_glass = (outline & beside_glass[window]).sum() > outline.sum() / 2
        row, column = np.unravel_index(depths.argmax(), depths.shape)
        centre = np.array([window[1].start + column, window[0].start + row]) + 0.5
        centre *= slide.bounds.width / suspects.shape[1]
        if stroke or (on_glass and _is_featureless(slide, centre)):
            ink[window] |= mark
    return grow(ink, 1)


def _is_featureless(slide: Slide, scan_point: NDArray[np.float64]) -> bool:
    x, y = from_scan(scan_point.astype(int) - _CLOSE_UP // 2, slide.bounds).tolist()
    close_up = slide.view(Box(x, y, _CLOSE_UP, _CLOSE_UP), (_CLOSE_UP // 2, _CLOSE_UP // 2))
    return bool(np.median(texture(close_up[..., 1])) < 1)
