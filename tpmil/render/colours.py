"""The colours of every map and plot. All can be told apart by colour-blind eyes, and from H&E."""

from collections.abc import Sequence
from itertools import cycle

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from tpmil.model.model import NEGATIVE

# Okabe and Ito's palette, without the pink that eosin would swallow.
_CLASSES = ("#E69F00", "#0072B2", "#009E73", "#F0E442", "#D55E00", "#56B4E9", "#332288", "#661100")
INK = "#1B2733"
FONT = {"color": INK, "size": 13, "family": "Source Sans, Helvetica, Arial, sans-serif"}
GREY = "#9AA0A6"
TISSUE = "#009E73"


def class_colours(classes: Sequence[str], normal_class: str | None = None) -> dict[str, str]:
    """A colour for each class, which its prototype shares. Normal and negative are grey."""
    subtypes = [name for name in classes if name not in (normal_class, NEGATIVE)]
    return dict.fromkeys((*classes, NEGATIVE), GREY) | dict(zip(subtypes, cycle(_CLASSES)))


def ramp() -> NDArray[np.uint8]:
    """Viridis as RGBA [256, 4]. Low values are fainter, so that tissue shows through them."""
    levels = np.arange(256, dtype=np.uint8)
    colours = cv2.applyColorMap(levels[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]
    return np.column_stack([colours, np.interp(levels, [0, 128], [40, 255]).astype(np.uint8)])


def palette(colours: Sequence[str]) -> NDArray[np.uint8]:
    """CSS colours as opaque RGBA [n, 4]."""
    return np.array([ImageColor.getcolor(colour, "RGBA") for colour in colours], np.uint8)
