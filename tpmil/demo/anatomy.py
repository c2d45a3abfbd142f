"""The plan of a piece of lung: where its air spaces, vessels, stroma and tumour lie."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from tpmil.demo.fields import (
    STEP,
    Array,
    blur,
    depth_in,
    mosaic,
    noise,
    ramp,
    scatter,
    seams,
    signed_depth,
)
from tpmil.demo.masks import NORMAL, SUBTYPES

ADENOCARCINOMA, SQUAMOUS, SMALL_CELL = SUBTYPES
FAR = 1000.0


@dataclass(frozen=True)
class Growth:
    """How a tumour grows: in nests with stroma between them."""

    width: float
    fusion: int  # one pair of neighbours in so many has merged
    septum: float  # half the stroma between two nests
    rounding: float  # the radius of a nest's corners


GROWTH = {
    ADENOCARCINOMA: Growth(width=165, fusion=8, septum=6, rounding=24),
    SQUAMOUS: Growth(width=235, fusion=5, septum=8, rounding=30),
    SMALL_CELL: Growth(width=250, fusion=3, septum=6, rounding=30),
}


@dataclass(frozen=True)
class Anatomy:
    """Maps of one slide. A depth is positive inside its structure and negative outside."""

    label: str
    tissue: Array  # True on the whole piece, air spaces included
    tumour: Array  # True on the whole mass, septa and lumina included
    air: Array  # depth in anything empty: glass, alveoli, lumina
    nest: Array  # depth in tumour epithelium
    pearl: Array  # depth in keratin
    vessel: Array  # depth in the lumen of a vessel
    airway: Array  # depth in the lumen of a bronchiole
    fibrosis: Array  # 0 to 1
    lymphoid: Array  # 0 to 1
    grain: Array  # the angle at which fibres run


def plan_anatomy(rng: Generator, shape: tuple[int, int], label: str, share: float) -> Anatomy:
    """Lay out a piece of lung, `share` of which is tumour unless the label is normal."""
    piece = _piece(rng, shape)
    tissue = piece > 0
    tumour = np.zeros(shape, bool)
    nest = pearl = np.full(shape, -FAR, np.float32)
    if label != NORMAL:
        tumour, nest = _tumour(rng, tissue, GROWTH[label], share)
    if label == SQUAMOUS:
        pearl = _rounds(rng, scatter(rng, (nest > 68) & (piece > 90), 135), shape, 24, 48)

    clearance = depth_in(~tumour)
    room = np.minimum(clearance, piece)
    bronchioles = rng.permutation(scatter(rng, room > 330, 300))[: 1 + tissue.sum() // 2_000_000]
    airway = _rounds(rng, bronchioles, shape, 85, 120) + 9 * noise(rng, shape, 42)
    vessel = _rounds(rng, scatter(rng, (room > 150) & (airway < -190), 850, 0.3), shape, 22, 95)
    follicles = scatter(rng, (room > 130) & (np.maximum(airway, vessel) < -120), 1700, 0.3)
    lymphoid = ramp(_rounds(rng, follicles, shape, 50, 110) + 16 * noise(rng, shape, 110), -90, 40)

    # Stroma gathers under the pleura, around the tumour and the tubes, and in a few scars.
    uneven = noise(rng, shape, 1300, 400, 150)
    pleura = 20 + 60 * noise(rng, shape, 2600) - piece
    scars = 110 * (uneven - 1.35)
    cuffs = np.maximum(vessel + 55, airway + 105) + 14 * uneven
    stroma = np.maximum(np.maximum(pleura, scars), np.maximum(cuffs, 55 + 45 * uneven - clearance))
    fibrosis = np.maximum(ramp(stroma, -90, 0) ** 2, ramp(lymphoid, 0, 0.4))

    air = _alveoli(rng, shape) - 75 * fibrosis - FAR * (tumour | (nest > -14)).astype(np.float32)
    if label == ADENOCARCINOMA:
        # Tufts of cells fill the middle of a wide gland, which would otherwise be an empty patch.
        lumen = np.minimum(nest - 31, 1.5 * (68 - nest))
        air = np.maximum(air, lumen - 2.5 * noise(rng, shape, 300) - 2.2 * noise(rng, shape, 20))
    air = np.maximum(np.maximum(air, -piece), np.maximum(vessel, airway))
    contours = depth_in((air < 0) & (nest < 0)) - np.maximum(air, nest).clip(0)
    grain = _grain(contours - 4 * np.maximum(pearl, -45))
    return Anatomy(
        label, tissue, tumour, air, nest, pearl, vessel, airway, fibrosis, lymphoid, grain
    )


def _piece(rng: Generator, shape: tuple[int, int]) -> Array:
    """Depth in an irregular piece that covers about 58% of the slide and stays off its edge."""
    span = min(shape) * STEP
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) ** 2 for side in shape)
    height = 0.17 * noise(rng, shape, span / 2.5, span / 6, span / 16, span / 45)
    height -= y[:, None] + x + y[:, None] ** 10 + x**10
    inside = height > np.quantile(height[::4, ::4], 0.42)
    return signed_depth(inside) + 2 * noise(rng, shape, 40)


def _tumour(rng: Generator, tissue: Array, growth: Growth, share: float) -> tuple[Array, Array]:
    """One mass that spreads from a point nest by nest, and the depth in its nests."""
    shape, span = tissue.shape, min(tissue.shape)
    # A mass near the rim has a short border with the lung, so few patches are half of each.
    places = np.transpose(np.unravel_index(rng.choice(np.flatnonzero(tissue), 4), shape))
    origin = places[np.linalg.norm(places / shape - 0.5, axis=1).argmax()].tolist()
    y, x = (np.arange(side, dtype=np.float32) - at for side, at in zip(shape, origin, strict=True))
    reach = np.hypot(y[:, None], x) / span + 0.06 * noise(rng, shape, span, span / 2.5)
    tiles = mosaic(rng, shape, growth.width)
    sample = tiles[::2, ::2].ravel()
    sums = np.bincount(sample, reach[::2, ::2].ravel(), tiles.max() + 1)
    by_tile = sums / np.bincount(sample, minlength=len(sums)).clip(1)
    reach = by_tile.astype(np.float32).take(tiles) + 0.05 * reach
    mass = reach <= np.quantile(reach[tissue][::7], share)
    inside = mass & ~seams(rng, tiles, growth.fusion)
    depth = depth_in(inside) - growth.septum * (1 + 0.4 * noise(rng, shape, 420, 70))
    rounded = depth_in(depth < growth.rounding) < growth.rounding - STEP
    nest = signed_depth(rounded)
    # Rounding removes the thinnest nests, and the stroma left in their place is not tumour.
    return tissue & (blur(nest > -22, 32) > 0.45), nest


def _alveoli(rng: Generator, shape: tuple[int, int]) -> Array:
    """Depth in air. The spaces are smaller than in life, so that every patch holds some wall."""
    walls = seams(rng, mosaic(rng, shape, 125), colours=14)
    walls &= noise(rng, shape, 75) < 1.05
    thickness = 12.5 + 1.5 * noise(rng, shape, 700) + 2.8 * noise(rng, shape, 26)
    return blur(depth_in(~walls), 5) - thickness


def _rounds(rng: Generator, centres: Array, shape: tuple[int, int], low: int, high: int) -> Array:
    """Depth in uneven ovals, whose radii lie between `low` and `high`."""
    ovals = np.zeros(shape, np.uint8)
    for x, y in centres / STEP:
        width = 2 * (low + (high - low) * rng.random() ** 2) / STEP
        stretch = rng.uniform(1, 1.4)
        cv2.ellipse(ovals, ((x, y), (width * stretch, width / stretch), rng.uniform(0, 180)), 1, -1)
    return signed_depth(ovals > 0) + 0.05 * high * noise(rng, shape, high)


def _grain(depth: Array) -> Array:
    """The direction of a map's contours, averaged as doubled angles since a fibre has no head."""
    dx, dy = cv2.Sobel(depth, -1, 1, 0), cv2.Sobel(depth, -1, 0, 1)
    return np.arctan2(blur(2 * dx * dy, 7), blur(dx * dx - dy * dy, 7)) / 2 + np.pi / 2
