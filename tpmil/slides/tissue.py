"""Telling tissue from glass, ink and dirt."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tpmil.slides.coordinates import Box
from tpmil.slides.slide import Slide


@dataclass(frozen=True)
class Tissue:
    """`mask` [rows, columns] is stretched over `bounds`."""

    mask: NDArray[np.bool_]
    bounds: Box


def find_tissue(slide: Slide) -> Tissue:
    overview = slide.overview()
    pixels = overview.pixels.astype(np.int16)
    stained = np.minimum(pixels[..., 0], pixels[..., 2]) - pixels[..., 1] > 6
    return Tissue(stained | overview.damaged, slide.bounds)
