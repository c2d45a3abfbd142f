"""A slide: its scanned area, its scale and its pixels."""

import math
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from PIL import Image

from tpmil.errors import NoScale
from tpmil.slides.coordinates import Box, fit, to_level, to_scan
from tpmil.slides.finding import slide_id
from tpmil.slides.pyramid import Pyramid, Salvage, Size, read_padded, resize
from tpmil.slides.readers.choosing import open_reader
from tpmil.slides.readers.reader import Pixels, Reader
from tpmil.slides.scale import Scale, check_given, choose_scale

SYNTHETIC_MARK = "TPMIL synthetic slide"
OVERVIEW_SIDE = 2048


@dataclass(frozen=True)
class Corrections:
    """`mpp` replaces the file's scale. `keep_ink` analyses what would be left out as ink."""

    mpp: float | None = None
    keep_ink: bool = False


class Slide:
    """An open slide, which many threads may read at once. `open_slide` makes one."""

    def __init__(self, path: Path, reader: Reader, scale: Scale, corrections: Corrections) -> None:
        self.path = path
        self.id = slide_id(path)
        self.bounds = reader.header.bounds
        self.mpp = scale.mpp
        self.scale_note = scale.note
        self.corrections = corrections
        self.synthetic = SYNTHETIC_MARK in reader.header.description
        self.icc_profile = reader.header.icc_profile
        self.has_label = reader.header.has_label
        self._reader = reader
        # A reader refers to itself, so unclosed it would hold its file until a full collection.
        weakref.finalize(self, reader.close)
        self._pyramid = Pyramid(reader)
        self.downsamples = self._pyramid.downsamples
        longest = max(self.bounds.width, self.bounds.height)
        self.overview_downsample: int = 2 ** max(0, math.ceil(math.log2(longest / OVERVIEW_SIDE)))
        self._overview: Salvage | None = None
        self._overview_lock = threading.Lock()

    def __repr__(self) -> str:
        scale = f"{self.mpp:.4g} µm/px" if self.mpp else "an unknown scale"
        return f"<Slide {self.id}: {self.bounds.width:,} × {self.bounds.height:,} px at {scale}>"

    def require_mpp(self) -> float:
        if self.mpp is None:
            raise NoScale(
                f"{self.path.name} has no believable scale. Give its µm per pixel: a 20× scan is "
                "about 0.5.",
                "Pass it with --slide-mpp.",
            )
        return self.mpp

    def read(self, box: Box, size: Size) -> Pixels:
        """`box` at `size` (width, height), in the file's own colours. Raises UnreadableRegion."""
        return self._pyramid.read(box, size)

    def view(self, box: Box, size: Size) -> Pixels:
        """Like `read`, for the eye: damage is grey, and wide views are quick without a pyramid."""
        step = self.overview_downsample
        if not self.downsamples[-1] * 2 < step <= box.width / size[0]:
            return self._pyramid.salvage(box, size).pixels
        pixels = self.overview().pixels
        left, top = to_scan((box.x, box.y), self.bounds).tolist()
        part = read_padded(
            lambda x, y, width, height: pixels[y : y + height, x : x + width].copy(),
            (pixels.shape[1], pixels.shape[0]),
            *to_level(Box(left, top, box.width, box.height), step),
        )
        return resize(part, size)

    def overview(self) -> Salvage:
        """The scanned area at `overview_downsample`, read once and kept."""
        with self._overview_lock:
            if self._overview is None:
                step, bounds = self.overview_downsample, self.bounds
                width, height = -(-bounds.width // step), -(-bounds.height // step)
                box = Box(bounds.x, bounds.y, width * step, height * step)
                self._overview = self._pyramid.salvage(box, (width, height), blurred=True)
            return self._overview

    def thumbnail(self, max_side: int) -> Image.Image:
        """The scanned area, never enlarged."""
        return Image.fromarray(self.view(self.bounds, fit(self.bounds, max_side)))

    def label(self) -> Image.Image | None:
        """The photograph of the label, which may name the patient. Raises UnreadableRegion."""
        return Image.fromarray(self._reader.label()) if self.has_label else None

    def close(self) -> None:
        self._reader.close()
        self._overview = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_slide(
    path: Path | str,
    *,
    mpp: float | None = None,
    fallback_mpp: float | None = None,
    keep_ink: bool = False,
) -> Slide:
    """`mpp` replaces the file's scale; `fallback_mpp` stands in for a missing or absurd one."""
    check_given(mpp)
    check_given(fallback_mpp)
    path = Path(path)
    reader = open_reader(path)
    return Slide(
        path, reader, choose_scale(reader.header, mpp, fallback_mpp), Corrections(mpp, keep_ink)
    )
