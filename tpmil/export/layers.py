"""The maps that can lie over a slide. The viewer and the exported pictures draw the same ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tpmil.export.case import Case
from tpmil.export.colours import TISSUE, palette, ramp
from tpmil.export.wording import title


@dataclass(frozen=True)
class Layer:
    """Patch i is drawn in `colours[levels[i]]`, which is RGBA.

    The legend is `ticks`, places from 0 to 1 along `colours` with their labels, for a continuous
    map; or `names`, one for each colour, for a map of categories.
    """

    key: str
    title: str
    caption: str
    levels: NDArray[np.uint8]
    colours: NDArray[np.uint8]
    ticks: tuple[tuple[float, str], ...] = ()
    names: tuple[str, ...] = ()


def layers(case: Case) -> list[Layer]:
    """Attention, the prototype maps if the model has prototypes, and the analysed tissue."""
    count = len(case.analysis.prototypes)
    maps = (
        [prototype_layer(case), *(closeness_layer(case, i) for i in range(count))] if count else []
    )
    return [attention_layer(case), *maps, tissue_layer(case)]


def attention_layer(case: Case) -> Layer:
    """Coloured by value and not by rank, because ranks would make flat attention look focal."""
    relative = case.analysis.relative_attention
    # A few extreme patches should not darken all the rest; the root lifts the middle of the range.
    top = max(2.0, float(np.quantile(relative, 0.995)))
    average = ((top**-0.5, "1×"),) if top < 50 else ()
    return Layer(
        "attention",
        "Attention",
        "How much a patch weighed in the answer, as a multiple of this slide's average.",
        _levels(np.sqrt(relative / top)),
        ramp(),
        ticks=((0, "0"), *average, (1, f"≥{top:.1f}×")),
    )


def prototype_layer(case: Case) -> Layer:
    prototypes = case.analysis.prototypes
    return Layer(
        "prototypes",
        "Nearest prototype",
        "Which of the patterns that the model learnt a patch most resembles.",
        case.analysis.nearest.astype(np.uint8),
        palette([case.colours[name] for name in prototypes]),
        names=tuple(map(title, prototypes)),
    )


def closeness_layer(case: Case, index: int) -> Layer:
    """All prototypes share one scale from zero, so that an absent subtype looks absent."""
    distances, name = case.analysis.distances, title(case.analysis.prototypes[index])
    far = max(float(np.quantile(distances, 0.99)), 1e-6)
    return Layer(
        f"closeness-{index}",
        f"Closeness to {name}",
        f"A patch's distance from the prototype of {name}. Brighter is more alike.",
        _levels(1 - distances[:, index] / far),
        ramp(),
        ticks=((0, f"far ({far:.1f})"), (1, "near (0)")),
    )


def tissue_layer(case: Case) -> Layer:
    return Layer(
        "tissue",
        "Analysed tissue",
        "The model saw only these patches. Glass, ink and dust are left out.",
        np.zeros(len(case.analysis), np.uint8),
        palette([TISSUE]),
        names=("Analysed",),
    )


def _levels(fractions: NDArray[np.floating]) -> NDArray[np.uint8]:
    return np.rint(255 * fractions.clip(0, 1)).astype(np.uint8)
