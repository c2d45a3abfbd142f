"""Which reader opens which file."""

import logging
import math
from pathlib import Path

from openslide import OpenSlide
from tifffile import TiffFile

from tpmil.errors import TPMILError
from tpmil.slides.readers.picture import PictureReader
from tpmil.slides.readers.reader import MAX_COARSEST_PIXELS, MAX_SIDE, Reader
from tpmil.slides.readers.scanner import ScannerReader, open_handle
from tpmil.slides.readers.tiff import TiffReader, is_plain_aperio
from tpmil.slides.readers.unsupported import check_supported

# A damaged file gets one sentence from us, in place of tifffile's account of its tags.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_reader(path: Path) -> Reader:
    if path.exists():
        check_supported(path)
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
        if OpenSlide.detect_format(path):
            open_handle(path).close()  # If OpenSlide refuses it too, its reason is given.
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
    if path.suffix.lower() == ".mrxs" and vendor is None:
        raise _incomplete_mirax(path)
    if vendor is None and start not in (b"II", b"MM"):
        return PictureReader(path)
    if vendor is None:
        _check_not_scanner_tiff(path)
        return TiffReader(path)
    # OpenSlide opens these too, but misses OME's pyramid and scale, takes longer over each tile,
    # and interpolates every pixel of a level whose downsample is not a whole number.
    if vendor == "generic-tiff" or (vendor == "aperio" and is_plain_aperio(path)):
        return TiffReader(path)
    return ScannerReader(path)


def _incomplete_mirax(path: Path) -> TPMILError:
    """The .mrxs file is a JPEG preview, which would otherwise open as a picture."""
    folder = path.with_suffix("")
    if not folder.is_dir():
        fault = f"its data folder, {folder.name}, is missing. Copy that folder beside it"
    elif not (folder / "Slidedat.ini").is_file():
        fault = f"its data folder, {folder.name}, has no Slidedat.ini. Copy the whole folder again"
    else:
        fault = "OpenSlide finds the scan only if the extension is in lower case. Rename the file"
    return TPMILError(f"{path.name} is only the preview of a MIRAX slide, and {fault}.")


def _check_not_scanner_tiff(path: Path) -> None:
    """What is left of such a file, once OpenSlide no longer knows it, may be its macro image."""
    with TiffFile(path) as file:
        first = file.pages.first
        if first.is_scn or first.is_bif or first.is_ndpi:
            raise TPMILError(
                f"{path.name} comes from a slide scanner, but is incomplete or has been altered, "
                "so its scan cannot be found. Copy it again from the original."
            )
