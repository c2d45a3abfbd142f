"""The maps that can lie over a slide. The viewer and the exported pictures draw the same ones."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tpmil.model.model import gives_verdict
from tpmil.render.colours import TISSUE, palette, ramp, signed_ramp
from tpmil.render.map_words import map_words
from tpmil.render.wording import title


@dataclass(frozen=True)
class Layer:
    """Patch i is drawn in `colours[levels[i]]`, which is RGBA.

    The legend is `ticks`, places from 0 to 1 along `colours` with their labels, for a continuous
    map; or `names`, one for each colour, for a map of categories. A `signed` map is faintest in
    the middle of its colours.
    """

    key: str
    title: str
    caption: str
    levels: NDArray[np.integer]
    colours: NDArray[np.uint8]
    ticks: tuple[tuple[float, str], ...] = ()
    names: tuple[str, ...] = ()
    signed: bool = False


class PatchValues(Protocol):
    """Those of one slide's analysis or finer map, or of a sample from many."""

    @property
    def method(self) -> str: ...
    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def prototypes(self) -> tuple[str, ...]: ...
    @property
    def relative_attention(self) -> NDArray[np.floating]: ...
    @property
    def distances(self) -> NDArray[np.float32]: ...
    @property
    def relative_evidence(self) -> NDArray[np.float64]: ...


def layers(
    values: PatchValues, colours: dict[str, str], scale: PatchValues | None = None
) -> list[Layer]:
    """Attention, the nearest prototype, evidence and closeness, as far as the result has them.

    Given a `scale`, colours and legends are those of its own layers, as a finer map's must be.
    """
    closeness = [closeness_layer(values, index, scale) for index in range(len(values.prototypes))]
    nearest = [prototype_layer(values, colours)] if values.prototypes else []
    attention = [attention_layer(values, scale)] if gives_verdict(values.method) else []
    return [*attention, *nearest, *evidence_layers(values, scale).values(), *closeness]


def attention_layer(values: PatchValues, scale: PatchValues | None = None) -> Layer:
    """Coloured by value and not by rank, because ranks would make flat attention look focal."""
    relative = values.relative_attention
    # A few extreme patches should not darken all the rest; the root lifts the middle of the range.
    top = max(2.0, float(np.quantile((scale or values).relative_attention, 0.995)))
    average = ((top**-0.5, "average"),) if top < 25 else ()
    return Layer(
        "attention",
        "Attention",
        f"How much each patch counted towards the prediction. High is {top:.1f} times the average "
        "or more.",
        to_levels(np.sqrt(relative / top)),
        ramp(),
        ticks=((0, "low"), *average, (1, "high")),
    )


def evidence_layers(values: PatchValues, scale: PatchValues | None = None) -> dict[str, Layer]:
    """By class, if there is a verdict. They share one scale, so that little evidence looks so."""
    if not has_evidence(values):
        return {}
    evidence, top = np.nan_to_num(values.relative_evidence), _strong_evidence(scale or values)
    return {
        name: Layer(
            f"evidence-{index}",
            evidence_title(name),
            f"Orange patches made {name} more likely than the other classes, and blue ones less. "
            "Uncoloured ones hardly counted.",
            to_levels((1 + evidence[:, index] / top) / 2),
            signed_ramp(),
            ticks=((0, "against"), (0.5, "none"), (1, "for")),
            signed=True,
        )
        for index, name in enumerate(values.classes)
    }


def evidence_title(name: str) -> str:
    return f"Evidence for {name}"


def has_evidence(values: PatchValues) -> bool:
    return bool(np.isfinite(values.relative_evidence).any())


def _strong_evidence(values: PatchValues) -> float:
    """The patches that are at least this strong hold a quarter of all the evidence.

    A quantile of the patches would lie in benign tissue wherever a small deposit decides, and light
    that tissue up. Below 1, a whole slide of such patches would leave the answer in doubt.
    """
    sizes = np.nan_to_num(abs(values.relative_evidence)).max(1)
    return max(1.0, float(np.quantile(sizes, 0.75, weights=sizes + 1e-9, method="inverted_cdf")))


def prototype_layer(values: PatchValues, colours: dict[str, str]) -> Layer:
    prototypes, words = values.prototypes, map_words(values.method)
    return Layer(
        "prototypes",
        words.title,
        words.caption,
        values.distances.argmin(1).astype(np.uint8),
        palette([colours[name] for name in prototypes]),
        names=tuple(map(title, prototypes)),
    )


def closeness_layer(values: PatchValues, index: int, scale: PatchValues | None = None) -> Layer:
    """All prototypes share one scale from zero, so that an absent subtype looks absent."""
    distances, name = values.distances, title(values.prototypes[index])
    far = max(float(np.quantile((scale or values).distances, 0.99)), 1e-6)
    return Layer(
        f"closeness-{index}",
        f"Closeness to {name}",
        f"Brighter patches look more like the typical patch (prototype) of {name}.",
        to_levels(1 - distances[:, index] / far),
        ramp(),
        ticks=((0, f"far ({far:.1f})"), (1, "near (0)")),
    )


def tissue_layer(values: PatchValues) -> Layer:
    return Layer(
        "tissue",
        "Analysed tissue",
        "Only these patches were analysed. Glass, ink, dust and Ignore regions are left out.",
        np.zeros(len(values.distances), np.uint8),
        palette([TISSUE]),
        names=("Analysed",),
    )


def to_levels(fractions: NDArray[np.floating]) -> NDArray[np.uint8]:
    return np.rint(255 * fractions.clip(0, 1)).astype(np.uint8)
