"""Colouring patches by what is known of their slides: its name, its label, its site."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tpmil.names import natural_order
from tpmil.render.colours import NOT_GIVEN, palette, ramp, value_colours
from tpmil.render.layers import Layer, to_levels

_MOST_CODES = 8
_NOT_GIVEN = "Not given"


def column_layer(
    title: str, values: Sequence[str], slides: NDArray[np.int64], classes: dict[str, str]
) -> Layer:
    """`values` has one for each slide, empty if unknown, and `slides` gives each patch's slide.

    Many different numbers, such as ages, get a ramp. Classes keep the colours in `classes`.
    """
    column = pd.Series(values).replace("", _NOT_GIVEN)
    numbers = pd.to_numeric(column, errors="coerce")
    if numbers.nunique() > _MOST_CODES and numbers.count() == sum(map(bool, values)):
        low, high = numbers.min(), numbers.max()
        scaled = to_levels(((numbers.fillna(low) - low) / (high - low)).to_numpy())
        levels = np.where(numbers.isna(), 256, scaled.astype(int))[slides]
        ticks = (0, f"{low:g}"), (1, f"{high:g}")
        return Layer(title, title, "", levels, np.vstack([ramp(), palette([NOT_GIVEN])]), ticks)
    names = sorted(set(column[np.unique(slides)]), key=natural_order)
    colours = value_colours(names, classes | {_NOT_GIVEN: NOT_GIVEN})
    codes = pd.Index(names).get_indexer(column)[slides]
    return Layer(title, title, "", codes, palette(colours), names=tuple(names))
