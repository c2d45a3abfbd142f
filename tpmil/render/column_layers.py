"""Colouring patches by what is known of their slides: its name, its label, its site."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tpmil.render.colours import GREY, class_colours, palette, ramp
from tpmil.render.layers import Layer, to_levels

_MOST_CODES = 8


def column_layer(
    title: str, values: Sequence[str], slides: NDArray[np.int64], classes: dict[str, str]
) -> Layer:
    """`values` has one for each slide, empty if unknown, and `slides` gives each patch's slide.

    Many different numbers, such as ages, get a ramp. Classes keep the colours in `classes`.
    """
    column = pd.Series(values).replace("", "Not given")
    numbers = pd.to_numeric(column, errors="coerce")
    if numbers.nunique() > _MOST_CODES and numbers.count() == sum(map(bool, values)):
        low, high = numbers.min(), numbers.max()
        scaled = to_levels(((numbers.fillna(low) - low) / (high - low)).to_numpy())
        levels = np.where(numbers.isna(), 256, scaled.astype(int))[slides]
        ticks = (0, f"{low:g}"), (1, f"{high:g}")
        return Layer(title, title, "", levels, np.vstack([ramp(), palette([GREY])]), ticks)
    codes, names = pd.factorize(column.to_numpy()[slides], sort=True)
    given = [name for name in names if name != "Not given"]
    colours = classes if set(given) <= set(classes) else class_colours(given)
    shades = palette([colours.get(name, GREY) for name in names])
    return Layer(title, title, "", codes, shades, names=tuple(names))
