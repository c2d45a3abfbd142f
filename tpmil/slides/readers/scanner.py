"""Scanner formats, through OpenSlide."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import openslide
from PIL import Image, ImageCms

from tpmil.errors import TPMILError
from tpmil.slides.coordinates import Box, from_level
from tpmil.slides.readers.reader import Header, Pixels, damaged, over_glass
from tpmil.slides.readers.unsupported import WITH_BIO_FORMATS


class ScannerReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._handle: openslide.OpenSlide | None = open_handle(path)
        self._downsamples = self._handle.level_downsamples
        self.header = _header(self._handle)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        region = from_level(x, y, self._downsamples[level]), level, (width, height)
        if shared := self._handle:
            with suppress(openslide.OpenSlideError):
                return _rgb(shared.read_region(*region))
            self._handle = None
        # One error spoils a handle for every thread, so the damage may have been in another's
        # region. A handle that is not yet shared tells which.
        try:
            fresh = openslide.OpenSlide(self._path)
            pixels = _rgb(fresh.read_region(*region))
        except openslide.OpenSlideError as error:
            raise damaged(self._path) from error
        self._handle = fresh
        return pixels

    def label(self) -> Pixels:
        try:
            # On a handle of its own, which a damaged label may spoil.
            with openslide.OpenSlide(self._path) as handle:
                return _rgb(handle.associated_images["label"])
        except openslide.OpenSlideError as error:
            raise damaged(self._path) from error

    def close(self) -> None:
        # Closing a handle under a reading thread would crash. It closes itself once unused.
        self._handle = None


def open_handle(path: Path) -> openslide.OpenSlide:
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        raise TPMILError(
            f"OpenSlide cannot read {path.name}, and gives this reason: {str(error).rstrip('.')}. "
            "If the slide is incomplete, copy it again. Otherwise convert it "
            f"{WITH_BIO_FORMATS}, and put the result in its place."
        ) from error


def _rgb(region: Image.Image) -> Pixels:
    rgba = np.asarray(region)
    if rgba[..., 3].min() < 255:
        return over_glass(rgba)
    return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))


def _header(handle: openslide.OpenSlide) -> Header:
    def number(name: str, default: float = 0) -> float:
        return float(handle.properties.get(f"openslide.{name}", default))

    width, height = handle.dimensions
    profile = None
    with suppress(ImageCms.PyCMSError):  # A slide with a broken profile is still worth seeing.
        profile = handle.color_profile
    return Header(
        bounds=Box(
            int(number("bounds-x")),
            int(number("bounds-y")),
            int(number("bounds-width", width)),
            int(number("bounds-height", height)),
        ),
        level_sizes=handle.level_dimensions,
        mpp=(number("mpp-x"), number("mpp-y")) if number("mpp-x") else None,
        objective_power=number("objective-power") or None,
        icc_profile=profile.tobytes() if profile else None,
        description=handle.properties.get("tiff.ImageDescription", ""),
        has_label="label" in list(handle.associated_images),  # Without list(), it is decoded.
    )
