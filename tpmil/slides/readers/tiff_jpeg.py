"""Decoding a TIFF's JPEG tiles in the colour space that its tag names, as OpenSlide does."""

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffPage

# The JPEG marker for "these samples are RGB, not YCbCr", which in a TIFF only a tag says.
_ADOBE_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_JFIF = b"JFIF\x00"
_MARKER_BYTES = 64


def decode_jpeg(page: TiffPage, data: bytes, shape: tuple[int, int]) -> NDArray[np.uint8]:
    """Raises on damaged data, where tifffile's own decoder would make up the rest of the tile."""
    marker = _ADOBE_RGB if page.photometric == PHOTOMETRIC.RGB else b""
    head = data[:2] + marker + (page.jpegtables[2:-2] if page.jpegtables else b"")
    stream = head + data[2:]
    end = len(head) + _MARKER_BYTES
    # A JFIF marker means YCbCr and outranks Adobe's, so it is blanked. With subsampled colours
    # the marker is right and the tag is wrong, because only YCbCr is subsampled.
    if marker and _JFIF in stream[:end] and simplejpeg.decode_jpeg_header(stream)[3] == "444":
        stream = stream[:end].replace(_JFIF, bytes(len(_JFIF))) + stream[end:]
    colours = "GRAY" if page.samplesperpixel == 1 else "RGB"
    buffer = np.empty((*shape, page.shaped[-1]), np.uint8)
    return simplejpeg.decode_jpeg(stream, colours, buffer=buffer, strict=True)
