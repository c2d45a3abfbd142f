"""What every reader gives: a header, and the pixels of one pyramid level."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tpmil.errors import TPMILError, UnreadableRegion
from tpmil.slides.coordinates import Box

Pixels = NDArray[np.uint8]
"""RGB, [height, width, 3]."""

GLASS = 255
MAX_SIDE = 2_000_000
MAX_COARSEST_PIXELS = 100_000_000_000
"""All of the coarsest level is decoded for the overview."""
MAX_UNTILED_PIXELS = 170_000_000
"""The most that is decoded in one piece: a PNG, a JPEG, or one strip of a TIFF."""


@dataclass(frozen=True)
class Header:
    """What a file says about itself, believable or not."""

    bounds: Box
    level_sizes: tuple[tuple[int, int], ...]
    mpp: tuple[float, float] | None = None
    objective_power: float | None = None
    icc_profile: bytes | None = None
    description: str = ""
    has_label: bool = False

    @property
    def downsamples(self) -> tuple[float, ...]:
        """Level-0 pixels per pixel of each level."""
        return tuple(_downsample(self.level_sizes[0], size) for size in self.level_sizes)


class Reader(Protocol):
    header: Header

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        """A new array of the level's own pixels, for a rectangle that lies inside the level.

        Safe in any thread. Raises UnreadableRegion.
        """

    def label(self) -> Pixels:
        """The photograph of the label, if the header has one. Raises UnreadableRegion."""

    def close(self) -> None: ...


def _downsample(full: tuple[int, int], size: tuple[int, int]) -> float:
    ratio = max(full) / max(size)
    # Scanners halve an image and drop the odd pixel: a ratio of 4.0003 is a downsample of 4.
    halved = 2.0 ** round(math.log2(ratio))
    return halved if abs(max(full) / halved - max(size)) <= 1 else ratio


def over_glass(pixels: NDArray[np.uint8]) -> Pixels:
    """RGB or RGBA pixels as they look on white glass."""
    if pixels.shape[2] == 3:
        return pixels
    stain = (GLASS - pixels[..., :3]).astype(np.uint16)
    return (GLASS - stain * pixels[..., 3:4] // 255).astype(np.uint8)


def not_rgb(path: Path) -> TPMILError:
    return TPMILError(
        f"{path.name} is a fluorescence or greyscale image, which TPMIL does not read. "
        "If the slide was scanned in colour brightfield, export it again as 8-bit RGB."
    )


def damaged(path: Path) -> UnreadableRegion:
    return UnreadableRegion(f"Part of {path.name} is damaged, or was not copied in full.")


def too_large_a_piece(path: Path) -> TPMILError:
    return TPMILError(
        f"{path.name} holds more than {MAX_UNTILED_PIXELS:,} pixels in one piece: "
        "save it as a tiled TIFF."
    )


def check_piece(path: Path, width: int, height: int) -> None:
    """Refuse a picture, strip or tile that is too large to decode."""
    if width * height > MAX_UNTILED_PIXELS:
        raise too_large_a_piece(path)
