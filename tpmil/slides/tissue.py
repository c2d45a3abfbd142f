"""Telling tissue from glass and dirt.

Stains are coloured, while glass, dust, shadows and coverslip edges are grey. Thresholds are
fixed: one fitted to the slide would split blank glass, or solid tissue, in two. What was not
scanned is glass, whether it is filled with white or with black.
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
_BLACK = 4  # Compression leaves black fill a little above zero.
_FRINGE = 8  # Pixels of the overview.


@dataclass(frozen=True)
class Tissue:
    """Masks [rows, columns] of tissue and of ink, all stretched over `bounds`."""

    mask: Mask
    ink: Mask
    with_ink: Mask
    """What would be tissue if all the ink were stain."""
    bounds: Box


def find_tissue(slide: Slide) -> Tissue:
    overview, bounds = slide.overview(), slide.bounds
    full_mpp = slide.mpp or _FINEST_MPP  # With no scale, the overview is taken as it is.
    mpp = max(_FINEST_MPP, slide.overview_downsample * full_mpp)
    size = fit(bounds, math.ceil(max(bounds.width, bounds.height) * full_mpp / mpp))
    unscanned = _unscanned(overview.pixels)
    pixels = resize(_whiten(overview.pixels, unscanned), size)
    colours = cv2.split(pixels)
    glass = _glass_colour(pixels, colours, scanned=1 - float(unscanned.mean()))
    # Optical density: zero on glass, and the sum of the stains elsewhere.
    table = np.log(glass / np.arange(256).clip(1, glass.max())[:, None]).clip(0)
    density = [cv2.LUT(plane, table[:, i].astype(np.float32)) for i, plane in enumerate(colours)]
    ink, stain = find_ink(slide, colours, density)
    tissue = with_ink = close(_stained(density) | stain, max(3, round(_GAP_MICRONS / 2 / mpp)))
    if ink.any():  # A piece that never leaves a mark's side is its fringe, or a thin spot in it.
        tissue = pieces(tissue & ~ink, ~near(ink, _FRINGE))
        with_ink = with_ink | ink & (extremes(density)[1] > 0.1)
    # What cannot be read may be tissue. Its patches are cut, so that their loss is reported.
    damaged = resize(overview.damaged.astype(np.uint8) * 255, size) > 0
    return Tissue(tissue | damaged, ink, with_ink | damaged, bounds)


def _unscanned(pixels: Pixels) -> Mask:
    """Where a scanner or a converter filled in black. The core of a pen mark can be as dark."""
    black = np.asarray(cv2.inRange(pixels, (0, 0, 0), (_BLACK,) * 3)) > 0
    if not black.any():
        return black
    black = near(~near(~black, 1), 1)  # Single black pixels are pigment or dust.
    # Filled areas end abruptly, while ink fades. The pixel next to the edge may be a mixture.
    around = near(black, 2) & ~near(black, 1)
    fading = around & (extremes(cv2.split(pixels))[1] < 60)
    count, labels = cv2.connectedComponents(near(black, 2).view(np.uint8))
    labels = np.asarray(labels, np.int32)
    faded, rim = (np.bincount(labels[part], minlength=count) for part in (fading, around))
    return near(black & (faded <= 0.25 * rim)[labels], 1)


def _whiten(pixels: Pixels, where: Mask) -> Pixels:
    return np.where(where[..., None], np.uint8(255), pixels) if where.any() else pixels


def _glass_colour(pixels: Pixels, colours: Planes, scanned: float) -> NDArray[np.float64]:
    """The median of what is bright, grey and even, or white on a slide that is all tissue."""
    low, high = extremes(colours)
    # Pure white is where the scanner did not look.
    glass = (low > 180) & (low < 255) & (high - low < 20) & (texture(colours[1]) < 1.5)
    if glass[::3, ::3].mean() <= 0.05 * scanned:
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
