"""Plain, OME, QPTIFF and Aperio TIFFs, decoded tile by tile with tifffile's help."""

import functools
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffFile

from tpmil.errors import TPMILError
from tpmil.slides.coordinates import Box
from tpmil.slides.readers.reader import GLASS, Header, Pixels, check_piece, damaged, not_rgb
from tpmil.slides.readers.shared_file import SharedFile
from tpmil.slides.readers.tiff_colour import (
    Samples,
    is_8_bit_rgb,
    is_colour,
    looks_brightfield,
    names_fluorescence,
    to_rgb,
    white_level,
)
from tpmil.slides.readers.tiff_pages import Level, label_level, pyramid_levels
from tpmil.slides.readers.tiff_scale import recorded_scale
from tpmil.slides.readers.tiff_tiles import DECODING_ERRORS, PageTiles, tile_shape

CACHE_BYTES = 64 * 2**20
"""For each slide's decoded tiles, so that the next row of patches finds those that it shares."""
_STRIP_CACHE_BYTES = 64 * 2**20
_SAMPLED_TILES = 32
_SAMPLE_STEP = 4


class TiffReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        with ExitStack() as on_failure:
            shared = SharedFile(path)
            on_failure.callback(shared.file.close)
            self._shared: SharedFile | None = shared
            self._file = on_failure.enter_context(TiffFile(shared.file))
            levels, label = pyramid_levels(self._file), label_level(self._file)
            if not levels:
                raise TPMILError(
                    f"{path.name} holds only a label or a preview of a slide, and no scan. "
                    "Open the file with the scan, or copy or export the slide again."
                )
            for level in levels:
                _check(level, path)
            self._levels = [self._tiles_of(level) for level in levels]
            self._whites = [self._white_level()] * len(levels)
            self.header = _header(self._file, self._levels, label is not None)
            if label:  # It is read as if it were one more level.
                self._levels.append(self._tiles_of(label))
                self._whites.append(GLASS)
            on_failure.pop_all()
        full = self._levels[0][0]
        height, width = full.shape
        capacity = CACHE_BYTES if full.page.is_tiled else _STRIP_CACHE_BYTES
        # Strips must stay cached for the height of a patch, or each patch decodes them again.
        capacity = max(capacity // (3 * height * width), 1024 // height + 2)
        self._tile = functools.lru_cache(capacity)(self._decode)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        tile_height, tile_width = self._levels[level][0].shape
        pixels = np.empty((height, width, 3), np.uint8)
        for top in range(y - y % tile_height, y + height, tile_height):
            for left in range(x - x % tile_width, x + width, tile_width):
                tile = self._tile(level, top // tile_height, left // tile_width)
                if tile is None:
                    raise damaged(self._path)
                x0, y0 = max(x, left), max(y, top)
                part = tile[y0 - top : y + height - top, x0 - left : x + width - left]
                pixels[y0 - y :, x0 - x :][: part.shape[0], : part.shape[1]] = part
        return pixels

    def label(self) -> Pixels:
        page = self._levels[-1][0].page
        check_piece(self._path, page.imagewidth, page.imagelength)
        return self.read(len(self._levels) - 1, 0, 0, page.imagewidth, page.imagelength)

    def close(self) -> None:
        self._file.close()
        self._shared = None
        self._tile.cache_clear()

    def _tiles_of(self, level: Level) -> list[PageTiles]:
        return [PageTiles(page, self._bytes) for page in level]

    def _white_level(self) -> int:
        """The sample value of full light. Fluorescence has none, and is refused."""
        full, coarsest = self._levels[0][0].page, self._levels[-1]
        if is_8_bit_rgb(full):
            return GLASS
        stored, parts = coarsest[0].stored(), []
        # At random, because evenly spaced tiles can all fall in one column.
        for row, column in np.random.default_rng(0).permutation(stored)[:_SAMPLED_TILES].tolist():
            with suppress(*DECODING_ERRORS):
                tile = _samples(coarsest, row, column, white=0)
                parts.append(tile[::_SAMPLE_STEP, ::_SAMPLE_STEP, :3].reshape(-1, 3))
        if not parts:
            raise damaged(self._path)
        sample = np.concatenate(parts)
        white = white_level(full, sample)
        if names_fluorescence(self._file, full) or not looks_brightfield(sample, white):
            raise not_rgb(self._path)
        return white

    def _decode(self, level: int, row: int, column: int) -> Pixels | None:
        """One tile, or None if it is damaged."""
        if self._file.filehandle.closed:
            raise ValueError(f"{self._path.name} was read after it was closed.")
        channels, white = self._levels[level], self._whites[level]
        try:
            return to_rgb(_samples(channels, row, column, white), channels[0].page, white)
        except DECODING_ERRORS:
            return None

    def _bytes(self, offset: int, count: int) -> bytes:
        if not (shared := self._shared):
            raise ValueError("The file has been closed.")
        return shared.read(offset, count)


def is_plain_aperio(path: Path) -> bool:
    """Some have lost tiles to a fault in Aperio's encoder, which OpenSlide draws from below."""
    with TiffFile(path) as file:
        pages = [level[0] for level in pyramid_levels(file)]
        whole = all(all(page.databytecounts) for page in pages)
        return file.pages.first.is_svs and whole and pages[0].compression == COMPRESSION.JPEG


def _samples(channels: list[PageTiles], row: int, column: int, white: int) -> Samples:
    tiles = [channel.decode(row, column, white) for channel in channels]
    return tiles[0] if len(tiles) == 1 else np.dstack(tiles)


def _header(file: TiffFile, levels: list[list[PageTiles]], has_label: bool) -> Header:
    pages = [level[0].page for level in levels]
    full = pages[0]
    mpp, objective_power = recorded_scale(file, full)
    # QuPath counts from the first stored tile of a file that it opens with OpenSlide. It opens
    # the others with Bio-Formats, which does not crop.
    cropped = full.is_tiled and full.index == 0 and not (file.is_ome or full.is_qpi)
    whole = Box(0, 0, full.imagewidth, full.imagelength)
    return Header(
        bounds=levels[0][0].stored_bounds() if cropped and 0 in full.databytecounts else whole,
        level_sizes=tuple((page.imagewidth, page.imagelength) for page in pages),
        mpp=mpp,
        objective_power=objective_power,
        icc_profile=full.iccprofile,
        description=full.description,
        has_label=has_label,
    )


def _check(level: Level, path: Path) -> None:
    first = level[0]
    if first.compression not in TIFF.DECOMPRESSORS:
        raise TPMILError(
            f"{path.name} uses TIFF compression {first.compression:d}, which TPMIL cannot decode: "
            "save it with JPEG or Deflate."
        )
    if not is_colour(level):
        if first.photometric <= PHOTOMETRIC.RGB:
            raise not_rgb(path)
        raise TPMILError(
            f"{path.name} stores its colours in a way that TPMIL cannot decode, such as a palette "
            "or CMYK. Save it as RGB."
        )
    height, width = tile_shape(first)
    if height * width * first.size == 0:
        raise ValueError("The image is empty.")
    check_piece(path, width, height)
    for page in level:
        if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
            raise TPMILError(
                f"{path.name} is cut short: copy it again, or wait for the copy to end."
            )
