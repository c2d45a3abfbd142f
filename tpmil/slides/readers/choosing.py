"""Which reader opens which file."""

import logging
import math
from pathlib import Path

from openslide import OpenSlide

from tpmil.errors import TPMILError
from tpmil.slides.readers.picture import PictureReader
from tpmil.slides.readers.reader import MAX_COARSEST_PIXELS, MAX_SIDE, Reader
from tpmil.slides.readers.scanner import ScannerReader
from tpmil.slides.readers.tiff import TiffReader, is_plain_aperio

# A damaged file gets one sentence from us, in place of tifffile's account of its tags.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_reader(path: Path) -> Reader:
    if path.is_dir():
        raise TPMILError(f"{path} is a folder, not a slide.")
    try:
        with path.open("rb") as file:
            start = file.read(2)
    except OSError as error:
        raise TPMILError(f"{path} cannot be opened: {error.strerror}.") from error
    try:
        reader = _choose(path, start)
    except TPMILError:
        raise
    except Exception as error:  # Parsers raise errors of every type on a malformed file.
        raise TPMILError(
            f"{path.name} is not a slide that TPMIL can read, or is damaged or incomplete."
        ) from error
    if max(reader.header.level_sizes[0]) > MAX_SIDE:
        reader.close()
        raise TPMILError(f"{path.name} is over the limit of {MAX_SIDE:,} pixels a side.")
    if math.prod(reader.header.level_sizes[-1]) > MAX_COARSEST_PIXELS:
        reader.close()
        raise TPMILError(
            f"{path.name} has no level within the limit of {MAX_COARSEST_PIXELS:,} pixels: "
            "save it with a pyramid."
        )
    return reader


def _choose(path: Path, start: bytes) -> Reader:
    vendor = OpenSlide.detect_format(path)
    if vendor is None:
        return TiffReader(path) if start in (b"II", b"MM") else PictureReader(path)
    # OpenSlide opens these too, but misses OME's pyramid and scale, takes longer over each tile,
    # and interpolates every pixel of a level whose downsample is not a whole number.
    if vendor == "generic-tiff" or (vendor == "aperio" and is_plain_aperio(path)):
        return TiffReader(path)
    return ScannerReader(path)
