"""PNG and JPEG pictures, through Pillow."""

import threading
from pathlib import Path

import numpy as np
from PIL import Image

from tpmil.errors import UnreadableRegion
from tpmil.slides.coordinates import Box
from tpmil.slides.readers.reader import (
    MAX_UNTILED_PIXELS,
    Header,
    Pixels,
    not_rgb,
    over_glass,
    too_large_untiled,
)


class PictureReader:
    """Decodes the whole picture at the first read. Its dpi is for printers, and is no scale."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._pixels: Pixels | None = None
        self._damaged = False
        try:
            image = Image.open(path, formats=["PNG", "JPEG"])
        except Image.DecompressionBombError:
            raise too_large_untiled(path) from None
        with image:
            if image.mode not in ("RGB", "RGBA", "P"):
                raise not_rgb(path)
            if image.width * image.height > MAX_UNTILED_PIXELS:
                raise too_large_untiled(path)
            self.header = Header(
                Box(0, 0, *image.size), (image.size,), icc_profile=image.info.get("icc_profile")
            )

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        with self._lock:
            if self._pixels is None and not self._damaged:
                try:
                    with Image.open(self._path) as image:
                        mode = "RGBA" if image.has_transparency_data else "RGB"
                        self._pixels = np.asarray(image.convert(mode))
                except (OSError, SyntaxError):
                    self._damaged = True
            if self._pixels is None:
                raise UnreadableRegion(f"{self._path.name} is damaged or was not copied in full.")
            return over_glass(self._pixels[y : y + height, x : x + width].copy())

    def close(self) -> None:
        with self._lock:
            self._pixels = None
