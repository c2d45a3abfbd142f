"""Telling tissue from glass and dirt.

Stains are coloured, while glass, dust, shadows and coverslip edges are grey. Thresholds are
fixed: one fitted to the slide would split blank glass, or solid tissue, in two.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from tpmil.slides.coordinates import Box, fit
from tpmil.slides.ink import find_ink
from tpmil.slides.masks import Mask, Planes, blur, close, extremes, near, pieces, texture
from tpmil.slides.pyramid import resize
from tpmil.slides.readers.reader import Pixels
from tpmil.slides.slide import Slide

_FINEST_MPP = 8.0  # Any finer, and single nuclei pass for ink.
_GAP_MICRONS = 100  # A fat cell, or the lumen of a gland.
_FRINGE = 8  # Pixels of the overview.


@dataclass(frozen=True)
class Tissue:
    """Masks [rows, columns] of tissue and of ink, both stretched over `bounds`."""

    mask: Mask
    ink: Mask
    bounds: Box


def find_tissue(slide: Slide) -> Tissue:
    overview, bounds = slide.overview(), slide.bounds
    full_mpp = slide.mpp or _FINEST_MPP  # With no scale, the overview is taken as it is.
    mpp = max(_FINEST_MPP, slide.overview_downsample * full_mpp)
    size = fit(bounds, math.ceil(max(bounds.width, bounds.height) * full_mpp / mpp))
    pixels = resize(overview.pixels, size)
    colours = cv2.split(pixels)
    glass = _glass_colour(pixels, colours)
    # Optical density: zero on glass, and the sum of the stains elsewhere.
    table = np.log(glass / np.arange(256).clip(1, glass.max())[:, None]).clip(0)
    density = [cv2.LUT(plane, table[:, i].astype(np.float32)) for i, plane in enumerate(colours)]
    tissue = close(_stained(density), max(3, round(_GAP_MICRONS / 2 / mpp)))
    ink = find_ink(slide, colours, density)
    if ink.any():  # A piece that never leaves a mark's side is its fringe, or a thin spot in it.
        tissue = pieces(tissue & ~ink, ~near(ink, _FRINGE))
    # What cannot be read may be tissue. Its patches are cut, so that their loss is reported.
    damaged = resize(overview.damaged.astype(np.uint8) * 255, size) > 0
    return Tissue(tissue | damaged, ink, bounds)


def _glass_colour(pixels: Pixels, colours: Planes) -> NDArray[np.float64]:
    """The median of what is bright, grey and even, or white on a slide that is all tissue."""
    low, high = extremes(colours)
    # Pure white is where the scanner did not look.
    glass = (low > 180) & (low < 255) & (high - low < 20) & (texture(colours[1]) < 1.5)
    if glass.mean() < 0.05:
        return np.full(3, 255.0)
    return np.median(pixels[::3, ::3][glass[::3, ::3]], axis=0)


def _stained(density: Planes) -> Mask:
    low, high = extremes(density)
    coloured = (high - low > 0.08) & (low < 0.8 * high)
    # Fat and pale stains have too little colour to judge by one pixel. They absorb green, as
    # haematoxylin and eosin do; the faintest differ from a tinted bubble only by their texture.
    red, green, blue = density
    purple, around = blur(green - (red + blue) / 2, 5), blur(green, 5)
    faint = (purple > 0.007 + 0.08 * around) & (texture(green) > 0.004)
    faint |= purple > 0.015 + 0.25 * around
    faint &= green > 0.012 + 0.25 * around  # Not the glass next to strong stain.
    stained = coloured | faint
    # Specks with little around them are noise or dust.
    return stained & (blur(stained.astype(np.float32), 9) > 0.18)
