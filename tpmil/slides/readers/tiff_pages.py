"""Which pages of a TIFF are the slide's pyramid, and which is its label."""

import itertools
import math
import re
from collections import defaultdict

from tifffile import FILETYPE, TiffFile, TiffPage

from tpmil.slides.readers.tiff_colour import is_colour
from tpmil.slides.readers.tiff_metadata import ome_channels, ome_image, ome_pixels, qptiff_field

Level = tuple[TiffPage, ...]
"""One page that holds every colour, or a page each for red, green and blue."""

_MAX_PAGES = 64
_PHOTOGRAPH = re.compile(r"(label|macro|overview|thumbnail|preview)([ _]image)?", re.IGNORECASE)


def pyramid_levels(file: TiffFile) -> list[Level]:
    """The largest scene and its reductions. There are none if the file holds only photographs."""
    # A small scan has fewer pixels than the photographs that come with it.
    scans = [page for page in _pages(file) if not _photograph(file, page)]
    if not scans:
        return []
    largest = max(scans, key=lambda page: page.imagewidth * page.imagelength)
    levels = [_level(file, largest, [page for page in scans if page.shape == largest.shape])]
    if largest.pages:
        candidates = [page.aspage() for channel in levels[0] for page in channel.pages or ()]
    elif file.pages.first.is_svs:  # Aperio does not mark its levels as reduced.
        candidates = scans
    else:
        candidates = [p for p in scans if p.is_reduced and p.is_tiled == largest.is_tiled]
    alike = defaultdict(list)
    for page in sorted(candidates, key=lambda page: -page.imagewidth):
        alike[page.shape, page.dtype].append(page)
    for pages in alike.values():
        # A channel's SubIFDs are its own, and so are already in the order of the colours.
        level = tuple(pages[: len(levels[0])]) if largest.pages else _level(file, largest, pages)
        if _is_reduction(level, largest) and level[0].imagewidth < levels[-1][0].imagewidth:
            levels.append(level)
    return levels


def label_level(file: TiffFile) -> Level | None:
    pages = [page for page in _pages(file) if _photograph(file, page) == "label"]
    if not pages or pages[0].bitspersample != 8:
        return None
    level = _level(file, pages[0], pages)
    return level if is_colour(level) else None


def _is_reduction(level: Level, full: TiffPage) -> bool:
    page = level[0]
    skew = abs(page.imagewidth * full.imagelength - page.imagelength * full.imagewidth)
    same_shape = skew <= full.imagewidth + full.imagelength
    return same_shape and page.dtype == full.dtype and is_colour(level)


def _level(file: TiffFile, full: TiffPage, planes: list[TiffPage]) -> Level:
    """From the planes of one resolution, those that show the first focal plane in colour."""
    if planes[0].samplesperpixel > 1:
        return (planes[0],)
    count, step = (file.imagej_metadata or {}).get("channels", 1), 1
    if (pixels := ome_pixels(file, full)) is not None:
        count = int(pixels.attrib["SizeC"])
        inner_axes = pixels.attrib["DimensionOrder"].partition("C")[0].removeprefix("XY")
        step = math.prod(int(pixels.attrib[f"Size{axis}"]) for axis in inner_axes)
    channels = planes[::step][:3]
    if count not in (3, 4) or len(channels) < 3:  # Converters keep alpha as a fourth channel.
        return (planes[0],)
    initials = "".join(each.get("Name", "")[:1] for each in ome_channels(file, full)[:3]).lower()
    if sorted(initials) == sorted("rgb"):
        return tuple(channels[initials.index(colour)] for colour in "rgb")
    return tuple(channels)


def _pages(file: TiffFile) -> list[TiffPage]:
    return [page.aspage() for page in itertools.islice(file.pages, _MAX_PAGES)]


def _photograph(file: TiffFile, page: TiffPage) -> str | None:
    """Whether the page is the "label" or another picture of the glass slide. A scan is neither."""
    if file.pages.first.is_svs:
        if page.is_tiled:
            return None
        if page.index != 0:
            return "label" if page.subfiletype == FILETYPE.REDUCEDIMAGE else "macro"
        name = page.description.partition("\n")[2].partition(" ")[0]
    elif (image := ome_image(file, page)) is not None:
        name = image.get("Name", "")
    else:
        name = qptiff_field(page, "ImageType") or page.description
    found = _PHOTOGRAPH.fullmatch(name)
    return found[1].lower() if found else None
