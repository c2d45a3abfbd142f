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
from tpmil.slides.masks import Mask, blur, close, extremes, texture
from tpmil.slides.pyramid import resize
from tpmil.slides.readers.reader import Pixels
from tpmil.slides.slide import Slide

_FINEST_MPP = 8.0  # Any finer, and single nuclei pass for ink.
_GAP_MICRONS = 100  # A fat cell, or the lumen of a gland.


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
    glass = _glass_colour(pixels)
    # Optical density: zero on glass, and the sum of the stains elsewhere.
    table = np.log(glass / np.arange(256).clip(1, glass.max())[:, None]).clip(0)
    density = np.asarray(cv2.LUT(pixels, table[None].astype(np.float32)), np.float32)
    tissue = close(_stained(density), max(3, round(_GAP_MICRONS / 2 / mpp)))
    ink = find_ink(slide, pixels, density)
    # What cannot be read may be tissue. Its patches are cut, so that their loss is reported.
    damaged = resize(overview.damaged.astype(np.uint8) * 255, size) > 0
    return Tissue(tissue & ~ink | damaged, ink, bounds)


def _glass_colour(pixels: Pixels) -> NDArray[np.float64]:
    """The median of what is bright, grey and even, or white on a slide that is all tissue."""
    low, high = extremes(pixels)
    # Pure white is where the scanner did not look.
    glass = (low > 180) & (low < 255) & (high - low < 20) & (texture(pixels[..., 1]) < 1.5)
    if glass.mean() < 0.05:
        return np.full(3, 255.0)
    return np.median(pixels[::3, ::3][glass[::3, ::3]], axis=0)


def _stained(density: NDArray[np.float32]) -> Mask:
    low, high = extremes(density)
    coloured = (high - low > 0.08) & (low < 0.8 * high)
    # Fat and pale stains have too little colour to judge by one pixel. They absorb green, as
    # haematoxylin and eosin do; the faintest differ from a tinted bubble only by their texture.
    red, green, blue = cv2.split(density)
    purple, around = blur(green - (red + blue) / 2, 5), blur(green, 5)
    faint = (purple > 0.007 + 0.08 * around) & (texture(green) > 0.004)
    faint |= purple > 0.015 + 0.25 * around
    faint &= green > 0.012 + 0.25 * around  # Not the glass next to strong stain.
    stained = coloured | faint
    # Specks with little around them are noise or dust.
    return stained & (blur(stained.astype(np.float32), 9) > 0.18)
