"""The truth about a drawn slide: 0 is glass, 1 normal tissue, and 2 + i the i-th subtype."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from tpmil.demo.fields import MPP, Array
from tpmil.files import replacing

SUBTYPES = ("Adenocarcinoma", "Squamous", "Small cell")
NORMAL = "Normal"

DOWNSAMPLE = 16
_CLASSES = ("negative", *SUBTYPES)
_PALETTE = bytes.fromhex("ffffff c8c8c8 e69f00 0072b2 009e73")


def save_mask(mask: Array, path: Path) -> None:
    image = Image.fromarray(mask)
    image.putpalette(_PALETTE)
    with replacing(path) as draft:
        image.save(draft, format="PNG")


def true_classes(mask_path: Path, coords: ArrayLike, size: float, mpp: float = MPP) -> list[str]:
    """The class that covers most of each patch's tissue: a subtype, or "negative".

    `coords` [M, 2] and `size` are in level-0 pixels of a slide that was drawn at `mpp`.
    """
    with Image.open(mask_path) as image:
        mask = np.asarray(image)
    corners = np.reshape(coords, (-1, 2))
    boxes = np.hstack([corners, corners + size]) * (mpp / MPP / DOWNSAMPLE)
    classes = []
    for left, top, right, bottom in np.rint(boxes).astype(int).clip(0):
        areas = np.bincount(mask[top:bottom, left:right].ravel(), minlength=2)
        classes.append(_CLASSES[areas[1:].argmax()])
    return classes
