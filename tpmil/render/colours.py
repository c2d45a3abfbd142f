"""The colours of every map and plot. The first eight also differ for colour-blind eyes."""

from collections.abc import Sequence
from functools import cache
from itertools import cycle

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from tpmil.annotations.annotation import IGNORE, INCLUDE
from tpmil.model.model import NEGATIVE, Model
from tpmil.names import match_names

# Okabe and Ito's palette, without the pink that eosin would swallow.
_CLASSES = ("#E69F00", "#0072B2", "#009E73", "#F0E442", "#D55E00", "#56B4E9", "#332288", "#661100")
INK = "#1B2733"
FONT = {"color": INK, "size": 13, "family": "Source Sans, Helvetica, Arial, sans-serif"}
GREY = "#9AA0A6"
NOT_GIVEN = "#D9DDE1"
# Lines of runs have colours of their own, so that none is taken for a class.
RUN_COLOURS = (INK, "#CC79A7", "#0F6B78", "#8C6D31", "#8E44AD", "#7F8C2B", "#B03060", "#5D6D9E")
_EOSIN = "#E296BE"
_DISTINCT = 64
TISSUE = "#009E73"
_AGAINST_TO_FOR = "#0B3C8C", "#3A8FD9", "#E8E8E8", "#F59B23", "#B33A00"


def class_colours(classes: Sequence[str], normal_class: str | None = None) -> dict[str, str]:
    """A colour for each class, which its prototype shares. Normal and negative are grey."""
    subtypes = [name for name in classes if name not in (normal_class, NEGATIVE)]
    return dict.fromkeys((*classes, NEGATIVE), GREY) | dict(zip(subtypes, cycle(_categories())))


def model_colours(model: Model) -> dict[str, str]:
    """A colour for each of its classes and prototypes."""
    return class_colours(model.classes or model.prototypes, model.normal_class)


def region_colours(names: Sequence[str], model: Model) -> dict[str, str]:
    """A model's classes keep their colours, and other names take the spare ones in their order."""
    names, fixed = list(dict.fromkeys(names)), {"": INK, IGNORE: INK, INCLUDE: TISSUE}
    return dict(zip(names, value_colours(names, model_colours(model) | fixed), strict=True))


def value_colours(values: Sequence[str], classes: dict[str, str]) -> list[str]:
    """A value that names a class gets its colour in `classes`, and no other value does."""
    spare = cycle(colour for colour in _categories() if colour not in classes.values())
    return [classes.get(name) or next(spare) for name in match_names(values, classes)]


@cache
def _categories() -> list[str]:
    """After the first eight, each is the colour that looks least like all those before it."""
    grid = np.indices((9, 9, 9)).reshape(3, -1).T * 255 // 8
    taken = palette([*_CLASSES, GREY, NOT_GIVEN, INK, _EOSIN, "white"])[:, :3]
    rgb = np.vstack([grid, taken]).astype(np.float32) / 255
    lab = cv2.cvtColor(rgb[None], cv2.COLOR_RGB2Lab)[0]
    gaps = np.linalg.norm(lab[: len(grid), None] - lab[len(grid) :], axis=2).min(1)
    gaps[(lab[: len(grid), 0] < 22) | (lab[: len(grid), 0] > 86)] = 0  # Too dark, or too faint.
    colours = list(_CLASSES)
    while len(colours) < _DISTINCT:
        best = gaps.argmax()
        colours.append("#{:02X}{:02X}{:02X}".format(*grid[best]))
        gaps = np.minimum(gaps, np.linalg.norm(lab[: len(grid)] - lab[best], axis=1))
    return colours


def ramp() -> NDArray[np.uint8]:
    """Viridis as RGBA [256, 4]. Low values are fainter, so that tissue shows through them."""
    levels = np.arange(256, dtype=np.uint8)
    colours = cv2.applyColorMap(levels[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1]
    return np.column_stack([colours, np.interp(levels, [0, 128], [40, 255]).astype(np.uint8)])


def signed_ramp() -> NDArray[np.uint8]:
    """Blue through nothing to orange, as RGBA [256, 4]. Tissue shows through the middle."""
    places, stops = np.linspace(-1, 1, 256), palette(_AGAINST_TO_FOR).T[:3]
    colours = [np.interp(places, np.linspace(-1, 1, len(each)), each) for each in stops]
    opacity = np.interp(abs(places), [0.01, 0.5], [0, 255])
    return np.column_stack([*colours, opacity]).round().astype(np.uint8)


def palette(colours: Sequence[str]) -> NDArray[np.uint8]:
    """CSS colours as opaque RGBA [n, 4]."""
    return np.array([ImageColor.getcolor(colour, "RGBA") for colour in colours], np.uint8)
