"""Taking an even part of many things, the same part every time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def every_nth(count: int, most: int) -> slice:
    """The smallest stride that takes no more than `most` of `count` things."""
    return slice(None, None, -(-count // most) or 1)


def even_rows(count: int, most: int) -> NDArray[np.intp]:
    """Exactly `most` of `count` rows, or all if there are no more, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def even_shares(sizes: Sequence[int], limit: int) -> list[int]:
    """How many patches each slide gives: equally many, or all that it has, `limit` in all."""
    shares = [0] * len(sizes)
    for place, slide in enumerate(np.argsort(sizes, kind="stable").tolist()):
        shares[slide] = min(sizes[slide], limit // (len(sizes) - place))
        limit -= shares[slide]
    return shares
