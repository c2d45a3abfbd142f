"""Small operations on masks and on pictures."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Planes = Sequence[NDArray[Any]]
"""Red, green and blue, each an array of its own, which is far quicker to work on."""


def grow(mask: Mask, radius: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return np.asarray(cv2.dilate(mask.view(np.uint8), disc)).view(bool)


def shrink(mask: Mask, radius: int) -> Mask:
    return ~grow(~mask, radius)


def close(mask: Mask, radius: int) -> Mask:
    """Fill the gaps that a disc of this radius cannot enter."""
    return shrink(grow(mask, radius), radius)


def pieces(mask: Mask, seeds: Mask) -> Mask:
    """The connected pieces of `mask` that hold a seed."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    labelled = np.asarray(labels, np.int32)[mask]
    seeded = np.zeros(count, bool)
    seeded[labelled[seeds[mask]]] = True
    found = np.zeros_like(mask)
    found[mask] = seeded[labelled]
    return found


def near(mask: Mask, radius: int) -> Mask:
    """Like `grow`, but by a square, which is quick at any size."""
    square = np.ones((2 * radius + 1,) * 2, np.uint8)
    return np.asarray(cv2.dilate(mask.view(np.uint8), square)).view(bool)


def blur(values: NDArray[Any], side: int) -> NDArray[np.float32]:
    return np.asarray(cv2.boxFilter(values, cv2.CV_32F, (side, side)))


def texture(values: NDArray[Any]) -> NDArray[np.float32]:
    """How far, around each pixel, pixels lie from the mean of their neighbours."""
    return blur(np.abs(values - blur(values, 3)), 5)


def extremes(colours: Planes) -> tuple[NDArray[Any], NDArray[Any]]:
    red, green, blue = colours
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
