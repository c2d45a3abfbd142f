"""Which pages of a TIFF are the slide's pyramid, and which is its label."""

import itertools
from xml.etree import ElementTree

import numpy as np
from tifffile import COMPRESSION, FILETYPE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

_MAX_PAGES = 64


def pyramid_pages(file: TiffFile) -> list[TiffPage]:
    """The largest scene and its reductions."""
    # A small scan has fewer pixels than the photographs that come with it.
    scans = [page for page in _pages(file) if not _photograph(file, page)]
    full = max(scans, key=lambda page: page.imagewidth * page.imagelength)
    if full.pages:
        candidates = [page.aspage() for page in full.pages]
    elif file.is_svs:  # Aperio does not mark its levels as reduced.
        candidates = scans
    else:
        candidates = [page for page in scans if page.is_reduced and page.is_tiled == full.is_tiled]
    levels = [full]
    for page in sorted(candidates, key=lambda page: -page.imagewidth):
        skew = abs(page.imagewidth * full.imagelength - page.imagelength * full.imagewidth)
        same_shape = skew <= full.imagewidth + full.imagelength
        if same_shape and page.imagewidth < levels[-1].imagewidth and is_rgb(page):
            levels.append(page)
    return levels


def label_page(file: TiffFile) -> TiffPage | None:
    return next((p for p in _pages(file) if _photograph(file, p) == "label" and is_rgb(p)), None)


def is_rgb(page: TiffPage) -> bool:
    # The JPEG decoder turns YCbCr into RGB; the others would leave it as it is.
    coloured = page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR
        and page.compression == COMPRESSION.JPEG
        and page.planarconfig == PLANARCONFIG.CONTIG
    )
    return coloured and page.dtype == np.uint8 and page.samplesperpixel in (3, 4)


def _pages(file: TiffFile) -> list[TiffPage]:
    return [page.aspage() for page in itertools.islice(file.pages, _MAX_PAGES)]


def _photograph(file: TiffFile, page: TiffPage) -> str | None:
    """Whether the page is the "label", some "other" picture of the glass slide, or a scan."""
    if file.is_svs:
        if page.is_tiled or page.index == 0:
            return None
        return "label" if page.subfiletype == FILETYPE.REDUCEDIMAGE else "other"
    if not file.ome_metadata:
        return None
    this_size = f"{{*}}Pixels[@SizeX='{page.imagewidth}'][@SizeY='{page.imagelength}']"
    for image in ElementTree.fromstring(file.ome_metadata).iterfind("{*}Image"):
        if image.find(this_size) is not None:
            name = image.get("Name", "").lower().removesuffix(" image")
            return {"label": "label", "macro": "other", "overview": "other"}.get(name)
    return None
