"""Small operations on masks and on pictures."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def grow(mask: Mask, radius: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return np.asarray(cv2.dilate(mask.view(np.uint8), disc)).view(bool)


def shrink(mask: Mask, radius: int) -> Mask:
    return ~grow(~mask, radius)


def close(mask: Mask, radius: int) -> Mask:
    """Fill the gaps that a disc of this radius cannot enter."""
    return shrink(grow(mask, radius), radius)


def blur(values: NDArray[Any], side: int) -> NDArray[np.float32]:
    return np.asarray(cv2.boxFilter(values, cv2.CV_32F, (side, side)))


def texture(values: NDArray[Any]) -> NDArray[np.float32]:
    """How far, around each pixel, pixels lie from the mean of their neighbours."""
    return blur(np.abs(values - blur(values, 3)), 5)


def extremes(colours: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The least and the greatest of three channels; far quicker than reducing the last axis."""
    red, green, blue = cv2.split(colours)
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
