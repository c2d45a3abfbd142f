"""Write a drawn section as a scanner would: a tiled, pyramidal JPEG TIFF."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tifffile

from tpmil.demo.fields import MPP, Array
from tpmil.demo.section import Section
from tpmil.files import replacing
from tpmil.slides.slide import SYNTHETIC_MARK

TILE = 256
BLOCK = 3 * TILE
LEVEL_RATIO = 4


def scan(section: Section, path: Path, size: tuple[int, int], mpp: float) -> None:
    """Scan `size` pixels of a section at `mpp`. Level 0 is never whole in memory."""
    zoom = MPP / mpp
    width, height = (round(side * zoom) for side in size)
    reduced: list[Array] = []

    def tiles() -> Iterator[Array]:
        for top in range(0, height, BLOCK):
            strip = np.hstack([_block(section, x, top, zoom) for x in range(0, width, BLOCK)])
            reduced.append(_reduce(strip))
            for y in range(0, min(BLOCK, height - top), TILE):
                yield from (strip[y : y + TILE, x : x + TILE] for x in range(0, width, TILE))

    with replacing(path) as draft, tifffile.TiffWriter(draft) as tiff:

        def write(pixels: Array | Iterator[Array], shape: tuple[int, ...], level: int) -> None:
            per_centimetre = 10_000 / (mpp * LEVEL_RATIO**level)
            tiff.write(
                pixels,
                shape=shape,
                dtype=np.uint8,
                tile=(TILE, TILE),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": 88},
                resolution=(per_centimetre, per_centimetre),
                resolutionunit="centimeter",
                description=SYNTHETIC_MARK,
                subfiletype=int(level > 0),
                metadata=None,
                maxworkers=1,
            )

        write(tiles(), (height, width, 3), 0)
        pixels, level = np.vstack(reduced)[: height // LEVEL_RATIO, : width // LEVEL_RATIO], 1
        while min(pixels.shape[:2]) >= TILE // 4:
            write(pixels, pixels.shape, level)
            pixels, level = _reduce(pixels), level + 1


def _block(section: Section, x: int, y: int, zoom: float) -> Array:
    if zoom == 1:
        return section.paint(x, y, BLOCK, BLOCK)
    # Two pixels to spare on each side, for the interpolation.
    left, top, side = int(x / zoom) - 2, int(y / zoom) - 2, int(BLOCK / zoom) + 6
    shift = (np.array([left, top]) + 0.5) * zoom - 0.5 - (x, y)
    matrix = np.column_stack([np.eye(2) * zoom, shift])
    return cv2.warpAffine(section.paint(left, top, side, side), matrix, (BLOCK, BLOCK))


def _reduce(pixels: Array) -> Array:
    size = (pixels.shape[1] // LEVEL_RATIO, pixels.shape[0] // LEVEL_RATIO)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
