"""Any box of a slide at any size, from the best pyramid level and in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from tpmil.errors import UnreadableRegion
from tpmil.slides.coordinates import Box, to_level
from tpmil.slides.readers.reader import GLASS, Pixels, Reader
from tpmil.slides.scale import TOLERANCE

Size = tuple[int, int]

DAMAGE_GREY = 190
_BLOCK_SIDE = 2048  # A larger read is made in parts, each shrunk before the next is read.
_SMALLEST_DAMAGE = 64  # In pixels of a level; tiles are larger.
_DAMAGE_PARTS = 64  # The most parts, each way, into which damage is narrowed down.


@dataclass(frozen=True)
class Salvage:
    """A picture with its unreadable parts in grey, and a mask of those parts."""

    pixels: Pixels
    damaged: NDArray[np.bool_]


class Pyramid:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._sizes = reader.header.level_sizes
        self.downsamples = reader.header.downsamples

    def read(self, box: Box, size: Size) -> Pixels:
        return self._read(self._best_level(box, size), box, size)

    def salvage(self, box: Box, size: Size, blurred: bool = False) -> Salvage:
        """Like `read`, but damage is filled in from a finer level, or else with grey.

        With `blurred`, a coarser level will do too: it still tells glass from tissue.
        """
        level = self._best_level(box, size)
        smallest = max(
            _SMALLEST_DAMAGE * self.downsamples[level], max(box.width, box.height) / _DAMAGE_PARTS
        )
        coarser = range(level + 1, len(self.downsamples)) if blurred else ()
        return self._salvage([*range(level, -1, -1), *coarser], box, size, smallest)

    def _best_level(self, box: Box, size: Size) -> int:
        """The coarsest level that has enough pixels."""
        wanted = min(box.width / size[0], box.height / size[1]) * (1 + TOLERANCE)
        return sum(downsample <= wanted for downsample in self.downsamples[1:])

    def _read(self, level: int, box: Box, size: Size) -> Pixels:
        x, y, width, height = to_level(box, self.downsamples[level])
        if width * height <= _BLOCK_SIDE**2:
            read = partial(self._reader.read, level)
            return resize(read_padded(read, self._sizes[level], x, y, width, height), size)
        if size == (1, 1):
            return resize(self._read(level, box, (2, 2)), size)
        axis, halves = _halve(box, size)
        return np.concatenate([self._read(level, *half) for half in halves], axis)

    def _salvage(self, levels: list[int], box: Box, size: Size, smallest: float) -> Salvage:
        divisible = max(box.width, box.height) > smallest and size != (1, 1)
        for level in levels[:1] if divisible else levels:
            try:
                return Salvage(self._read(level, box, size), np.zeros(size[::-1], bool))
            except UnreadableRegion:
                continue
        if not divisible:
            grey = np.full((size[1], size[0], 3), DAMAGE_GREY, np.uint8)
            return Salvage(grey, np.ones(size[::-1], bool))
        axis, halves = _halve(box, size)
        parts = [self._salvage(levels, *half, smallest) for half in halves]
        return Salvage(
            np.concatenate([part.pixels for part in parts], axis),
            np.concatenate([part.damaged for part in parts], axis),
        )


def read_padded(
    read: Callable[[int, int, int, int], Pixels],
    extent: Size,
    x: int,
    y: int,
    width: int,
    height: int,
) -> Pixels:
    """`read(x, y, width, height)` from a picture of size `extent`, with glass beyond its edges."""
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + width, extent[0]), min(y + height, extent[1])
    if (right - left, bottom - top) == (width, height):
        return read(x, y, width, height)
    pixels = np.full((height, width, 3), GLASS, np.uint8)
    if right > left and bottom > top:
        inside = read(left, top, right - left, bottom - top)
        pixels[top - y : bottom - y, left - x : right - x] = inside
    return pixels


def resize(pixels: Pixels, size: Size) -> Pixels:
    """Averaged when it shrinks, interpolated when it grows, untouched when sizes agree."""
    height, width = pixels.shape[:2]
    if (width, height) == size:
        return pixels
    method = cv2.INTER_AREA if width >= size[0] and height >= size[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, size, interpolation=method))


def _halve(box: Box, size: Size) -> tuple[int, list[tuple[Box, Size]]]:
    """Cut a read in two between pixels of its result. Returns the array axis, and the halves."""
    width, height = size
    if width > height:
        cut = round(box.width * (width // 2) / width)
        return 1, [
            (Box(box.x, box.y, cut, box.height), (width // 2, height)),
            (Box(box.x + cut, box.y, box.width - cut, box.height), (width - width // 2, height)),
        ]
    cut = round(box.height * (height // 2) / height)
    return 0, [
        (Box(box.x, box.y, box.width, cut), (width, height // 2)),
        (Box(box.x, box.y + cut, box.width, box.height - cut), (width, height - height // 2)),
    ]
