"""A slide's thumbnail, and where its level-0 pixels fall on it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from tpmil.render.layers import Layer
from tpmil.render.slide_result import SlideResult
from tpmil.slides.coordinates import Box, to_scan
from tpmil.slides.grid import PatchGrid
from tpmil.slides.tiles import picture

PLAIN = "#F1F3F5"
_OPACITY = 0.6


@dataclass(frozen=True)
class ScaleBar:
    """`length` is a part of the picture's width."""

    length: float
    text: str


@dataclass(frozen=True)
class ThumbnailCanvas:
    """`image` shows exactly `bounds`. It is `bare` of tissue when the slide is not at hand."""

    image: Image.Image
    bounds: Box
    grid: PatchGrid
    mpp: float | None
    bare: bool

    @classmethod
    def of(cls, result: SlideResult, side: int) -> Self:
        """The longer side is `side` pixels. The result's patches must have coordinates."""
        grid, slide = result.analysis.grid, result.slide
        assert grid is not None
        bounds = slide.bounds if slide else _around(grid)
        zoom = side / max(bounds.width, bounds.height)
        size = max(1, round(bounds.width * zoom)), max(1, round(bounds.height * zoom))
        image = (
            picture(slide, bounds, side).resize(size) if slide else Image.new("RGB", size, PLAIN)
        )
        mpp = 1000 * math.sqrt(result.patch_area) / grid.size if result.patch_area else None
        return cls(image, bounds, grid, mpp, bare=slide is None)

    def place(self, points: ArrayLike) -> NDArray[np.float64]:
        """Level-0 points [..., 2] in the image's pixels."""
        zoom = np.divide(self.image.size, (self.bounds.width, self.bounds.height))
        return to_scan(points, self.bounds).astype(np.float64) * zoom

    def painted(self, layer: Layer, cells: PatchGrid | None = None) -> Image.Image:
        """The image under a layer of the patches, or of a finer map's `cells`."""
        grid = cells or self.grid
        # Each patch is placed by itself, as CLAM's share no grid.
        first = np.rint(self.place(grid.coords)).astype(int)
        last = np.rint(self.place(grid.coords + grid.size)).astype(int)
        edges = np.hstack([first, np.maximum(last, first + 1)]).clip(0).tolist()
        opacity = 1 if self.bare else _OPACITY
        colours = (layer.colours * (1, 1, 1, opacity)).astype(np.uint8)[layer.levels]
        paint = np.zeros((self.image.height, self.image.width, 4), np.uint8)
        for (left, top, right, bottom), colour in zip(edges, colours, strict=True):
            paint[top:bottom, left:right] = colour
        image, overlay = self.image.copy(), Image.fromarray(paint)
        image.paste(overlay, mask=overlay)
        return image

    @property
    def scale_bar(self) -> ScaleBar | None:
        """The longest round length within a quarter of the width, if the scale is known."""
        if self.mpp is None:
            return None
        width = self.bounds.width * self.mpp
        power = 10.0 ** math.floor(math.log10(width / 4))
        microns = next((n * power for n in (5, 2) if n * power <= width / 4), power)
        text = f"{microns / 1000:g} mm" if microns >= 1000 else f"{microns:g} µm"
        return ScaleBar(microns / width, text)


def _around(grid: PatchGrid) -> Box:
    """All the patches, with a margin of one more."""
    x, y = (grid.coords.min(0) - grid.size).tolist()
    width, height = (np.ptp(grid.coords, axis=0) + 3 * grid.size).tolist()
    return Box(x, y, width, height)
