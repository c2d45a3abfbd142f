"""Random maps and point patterns.

Lengths and points (x, y) are in pixels at 0.5 µm/px. A map has one value per STEP of those.
"""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]

MPP = 0.5
STEP = 4


def noise(rng: Generator, shape: tuple[int, ...], *wavelengths: float) -> Array:
    """A smooth random map of about unit spread. Each later wavelength counts half as much."""
    total = np.zeros(shape, np.float32)
    for octave, wavelength in enumerate(wavelengths):
        knots = [int(side * STEP / wavelength) + 2 for side in shape]
        coarse = rng.standard_normal(knots, np.float32) / 2**octave
        total += cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return total


def blur(values: Array, radius: float) -> Array:
    return cv2.GaussianBlur(values.astype(np.float32, copy=False), (0, 0), radius / STEP)


def ramp(values: Array, start: float, end: float) -> Array:
    """0 at `start`, 1 at `end`, and level beyond both."""
    return np.clip((values - start) * (1 / (end - start)), 0, 1)


def depth_in(region: Array) -> Array:
    """How far each place lies inside a region; 0 outside it."""
    distance = cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, 5)
    return np.minimum(distance, 1000) * STEP


def signed_depth(region: Array) -> Array:
    """How far each place lies inside a region; negative outside it."""
    return blur(depth_in(region) - depth_in(~region), 5)


def at(values: Array, points: Array) -> Array:
    """A map's values at points, which may lie beyond its edge."""
    x, y = (points.T / STEP).astype(int)
    return values[y.clip(0, values.shape[0] - 1), x.clip(0, values.shape[1] - 1)]


def scatter(rng: Generator, chance: Array, spacing: float, jitter: float = 0.22) -> Array:
    """Points about `spacing` apart, each kept with the chance that the map gives it."""
    height, width = np.multiply(chance.shape, STEP)
    x, y = np.meshgrid(
        np.arange(-6, width / spacing + 6) * spacing,
        np.arange(-6, height / spacing + 6, 0.87) * spacing,
    )
    points = np.stack([x + spacing / 2 * (np.arange(len(x)) % 2)[:, None], y], -1).reshape(-1, 2)
    # Bending the rows hides the lattice without crowding any two points together.
    for wavelength in (47 * spacing, 17 * spacing):
        phase = 2 * np.pi * (points[:, ::-1] / wavelength + rng.random(2))
        points += 0.045 * wavelength * np.sin(phase)
    points += rng.normal(0, jitter * spacing, points.shape)
    points = points[((points >= 0) & (points < (width, height))).all(axis=1)]
    return points[rng.random(len(points)) < at(chance, points)]


def line_up(rng: Generator, region: Array, spacing: float) -> Array:
    """Points about `spacing` apart along the outline of a region."""
    outlines, _ = cv2.findContours(region.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    path = (np.concatenate([np.empty((0, 1, 2)), *outlines])[:, 0] + 0.5) * STEP
    strides = np.linalg.norm(np.diff(path, axis=0, prepend=path[:1]), axis=1).clip(0, 2 * STEP)
    points = path[np.diff(strides.cumsum() // spacing, prepend=0) > 0]
    return points + rng.normal(0, 1.2, points.shape)


def nearest(shape: tuple[int, ...], x: Array, y: Array) -> Array:
    """For each element of an array, which of the elements at (x, y) is nearest."""
    unmarked = np.ones(shape, np.uint8)
    unmarked[y, x] = 0
    _, labels = cv2.distanceTransformWithLabels(
        unmarked, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    index = np.zeros(len(x) + 1, np.int32)
    owners: Array = labels
    index[owners[y, x]] = np.arange(len(x))
    return index.take(owners)


def mosaic(rng: Generator, shape: tuple[int, ...], spacing: float) -> Array:
    """A map of numbered, crooked tiles about `spacing` across."""
    points = scatter(rng, np.broadcast_to(0.9, shape), spacing, jitter=0.3)
    x, y = np.vstack([points / STEP, (0, 0)]).astype(int).T
    tiles = nearest(shape, x % shape[1], y % shape[0])
    wavelengths = np.multiply(spacing, (7, 3.3, 1.5, 0.7, 0.3))
    y, x = (
        index + noise(rng, shape, *wavelengths) * (0.55 * spacing / STEP)
        for index in np.indices(shape, np.float32)
    )
    return cv2.remap(tiles, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)


def seams(rng: Generator, tiles: Array, colours: int) -> Array:
    """The borders of a mosaic, less those between tiles that draw the same one of some colours."""
    coloured = rng.integers(colours, size=tiles.max() + 1, dtype=np.uint8).take(tiles)
    return cv2.morphologyEx(coloured, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
