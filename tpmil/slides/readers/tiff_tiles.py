"""The tiles of one TIFF page. A strip is treated as a tile as wide as the image."""

from collections.abc import Callable

import numpy as np
from tifffile import COMPRESSION, PLANARCONFIG, TiffPage

from tpmil.slides.coordinates import Box
from tpmil.slides.readers.tiff_colour import Samples, is_8_bit_rgb
from tpmil.slides.readers.tiff_jpeg import decode_jpeg

DECODING_ERRORS = (RuntimeError, ValueError, TypeError, OSError)
_RAW_ROWS = 64


class PageTiles:
    """`read_bytes(offset, count)` must be safe in any thread."""

    def __init__(self, page: TiffPage, read_bytes: Callable[[int, int], bytes]) -> None:
        self.page = page
        self.shape = height, width = tile_shape(page)
        self._rows, self._columns = -(-page.imagelength // height), -(-page.imagewidth // width)
        self._read_bytes = read_bytes
        # Making a decoder may read the file, so it is done before any thread does.
        self._decoder = page.decode
        self._is_raw = _is_raw(page)
        rgb = page.shaped[-1] == 3 and is_8_bit_rgb(page)
        grey = page.samplesperpixel == 1 and page.bitspersample == 8
        self._is_plain_jpeg = page.compression == COMPRESSION.JPEG and (rgb or grey)

    def stored(self) -> Samples:
        """The row and column of each tile that has bytes. Scanners store none for bare glass."""
        if self._is_raw:
            return np.argwhere(np.ones((self._rows, 1)))
        counts = self.page.databytecounts[: self._rows * self._columns]
        return np.column_stack(np.divmod(np.flatnonzero(counts), self._columns))

    def stored_bounds(self) -> Box:
        """The smallest box around the tiles that have bytes, or the page if none has."""
        size, stored = (self.page.imagelength, self.page.imagewidth), self.stored()
        if not len(stored):
            return Box(0, 0, size[1], size[0])
        top, left = (stored.min(axis=0) * self.shape).tolist()
        bottom, right = np.minimum((stored.max(axis=0) + 1) * self.shape, size).tolist()
        return Box(left, top, right - left, bottom - top)

    def decode(self, row: int, column: int, white: int) -> Samples:
        """The part of a tile that is inside the image. Damage raises one of DECODING_ERRORS."""
        page = self.page
        height = min(self.shape[0], page.imagelength - row * self.shape[0])
        width = min(self.shape[1], page.imagewidth - column * self.shape[1])
        if self._is_raw:
            return self._raw_rows(row * _RAW_ROWS, height)
        first = row * self._columns + column
        indices = range(first, len(page.dataoffsets), self._rows * self._columns)
        planes = [self._segment(index, white)[:height, :width] for index in indices]
        tile = planes[0] if len(planes) == 1 else np.dstack(planes)
        if tile.shape != (height, width, page.samplesperpixel):
            raise ValueError("The tile is incomplete.")
        return tile

    def _segment(self, index: int, white: int) -> Samples:
        page = self.page
        data = self._read_bytes(page.dataoffsets[index], page.databytecounts[index])
        if data and self._is_plain_jpeg:
            return decode_jpeg(page, data, self.shape)
        segment, _, shape = self._decoder(data or None, index, jpegtables=page.jpegtables)
        return np.full(shape[1:], white, page.dtype) if segment is None else segment[0]

    def _raw_rows(self, top: int, rows: int) -> Samples:
        page = self.page
        stride = page.nbytes // page.imagelength
        data = self._read_bytes(page.dataoffsets[0] + top * stride, rows * stride)
        assert page.dtype is not None
        samples = np.frombuffer(data, page.dtype.newbyteorder(page.parent.byteorder))
        return samples.reshape(rows, page.imagewidth, page.samplesperpixel)


def tile_shape(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return _RAW_ROWS if _is_raw(page) else page.rowsperstrip, page.imagewidth


def _is_raw(page: TiffPage) -> bool:
    """Whether the image is one run of uncompressed pixels, which can be read at any row."""
    interleaved = page.planarconfig == PLANARCONFIG.CONTIG or page.samplesperpixel == 1
    return not page.is_tiled and page.is_final and interleaved
