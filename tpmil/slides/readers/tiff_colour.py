"""From a TIFF's samples, of any depth and number, to 8-bit RGB."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

from tpmil.slides.readers.reader import GLASS, Pixels, over_glass
from tpmil.slides.readers.tiff_metadata import ome_channels

Samples = NDArray[Any]
"""As the file stores them, with the samples of a pixel along the last axis."""

_FLUORESCENT = re.compile(r"fluorescence|dapi|hoechst|fitc|tritc|alexa|opal|gfp|\bcy\d", re.I)


def is_colour(pages: Sequence[TiffPage]) -> bool:
    """Whether the first three samples of these pages can be red, green and blue."""
    page = pages[0]
    samples = len(pages) * page.samplesperpixel
    if page.dtype is None or page.dtype.kind not in "uif" or samples < 3:
        return False
    if page.photometric == PHOTOMETRIC.YCBCR:
        # The JPEG decoder turns YCbCr into RGB; the others would leave it as it is.
        return page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    untagged = page.photometric == PHOTOMETRIC.MINISBLACK and samples <= 4
    return untagged or page.photometric == PHOTOMETRIC.RGB


def is_8_bit_rgb(page: TiffPage) -> bool:
    """Any other colour image may be fluorescence, and has a white level that must be measured."""
    tagged = page.photometric != PHOTOMETRIC.MINISBLACK
    return tagged and page.dtype == np.uint8 and page.bitspersample == 8


def names_fluorescence(file: TiffFile, page: TiffPage) -> bool:
    values = (value for channel in ome_channels(file, page) for value in channel.attrib.values())
    return any(map(_FLUORESCENT.search, values))


def white_level(page: TiffPage, sample: Samples) -> int:
    """Measured, because cameras store 10, 12 or 14 bits in 16 and few writers record that."""
    peak = float(sample[np.isfinite(sample)].max(initial=0))
    if sample.dtype.kind == "f":
        if peak < 2:
            return 1
        peak *= 0.9  # Resampling and sharpening overshoot white.
    elif sample.dtype.itemsize == 1:
        return min(2**page.bitspersample - 1, int(np.iinfo(sample.dtype).max))
    return int(2 ** max(8, math.floor(peak).bit_length())) - 1


def looks_brightfield(sample: Samples, white: int) -> bool:
    """Glass and stain let through light of every colour, where fluorescence is mostly dark."""
    pixels = _to_8_bits(sample, white)
    lit = pixels[pixels.max(axis=1) > 2]  # Converters fill what was not scanned with black.
    if not len(lit):
        return False
    return bool(np.median(lit.mean(axis=1)) > 255 / 3 and np.median(lit.min(axis=1)) > 255 / 8)


def to_rgb(samples: Samples, page: TiffPage, white: int) -> Pixels:
    """The pixels as they look on white glass. Extra samples other than alpha are dropped."""
    pixels = _to_8_bits(samples, white)
    if pixels.shape[2] == 3:
        return pixels
    # Some writers leave out the tag that says what a fourth sample is.
    kinds = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,)
    for index, kind in enumerate(kinds, pixels.shape[2] - len(kinds)):
        if kind == EXTRASAMPLE.UNASSALPHA:
            return over_glass(pixels[..., [0, 1, 2, index]])
        if kind == EXTRASAMPLE.ASSOCALPHA:
            alpha = pixels[..., index, None]
            return np.asarray(np.minimum(pixels[..., :3], alpha) + (GLASS - alpha), np.uint8)
    return pixels[..., :3].copy()


def _to_8_bits(samples: Samples, white: int) -> NDArray[np.uint8]:
    if samples.dtype == np.uint8 and white == 255:
        return samples
    scaled = np.nan_to_num(samples * np.float32(255 / white), copy=False, nan=GLASS)
    return np.asarray(scaled.clip(0, 255, out=scaled).round(out=scaled), np.uint8)
