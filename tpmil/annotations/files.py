"""Reading a file of annotations, whichever program wrote it, and checking whose it is."""

from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import ParseError

import shapely
from defusedxml import DefusedXmlException

from tpmil.annotations.annotation import Annotation
from tpmil.annotations.asap import read_asap
from tpmil.annotations.geojson import read_geojson
from tpmil.annotations.scan import Contents, Scan
from tpmil.errors import TPMILError
from tpmil.limits import check_bytes, check_size

SUFFIXES = ".geojson", ".json", ".xml"
MAX_BYTES = 50 * 10**6
_MOST_OBJECTS = 5 * 10**6
_KIND = "file of annotations"
# What walking a tree of the wrong form can raise.
_MALFORMED = (
    *(ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError),
    *(ParseError, shapely.errors.GEOSException),
)


def read_annotations(path: Path, scan: Scan) -> Contents:
    check_size(path, MAX_BYTES, _KIND)
    return parse_annotations(path.name, path.read_bytes(), scan)


def parse_annotations(file_name: str, data: bytes, scan: Scan) -> Contents:
    """The regions in a file's bytes, each with a number of its own. Raises only TPMILError."""
    check_bytes(file_name, len(data), MAX_BYTES, _KIND)
    is_xml = data.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")
    # Tiny objects take fifty times their size in memory. No real file of that size has so many.
    if (5 * data.count(b"<") if is_xml else data.count(b"[") + data.count(b"{")) > _MOST_OBJECTS:
        raise TPMILError(f"{file_name} has too many objects to be a {_KIND}.")
    try:
        found = read_asap(data) if is_xml else read_geojson(data, scan)
    except DefusedXmlException as error:
        raise TPMILError(
            f"{file_name} is refused: it defines XML entities or a document type, as no file "
            "from ASAP does."
        ) from error
    except TPMILError as error:
        reason = error.message[0].lower() + error.message[1:]
        raise TPMILError(f"{file_name} cannot be used: {reason}") from error
    except _MALFORMED as error:
        raise TPMILError(
            f"{file_name} is damaged, or is neither GeoJSON from QuPath nor XML from ASAP."
        ) from error
    regions = [each for each in found.annotations if each.shape]
    flat = Counter({"outline without area": len(found.annotations) - len(regions)})
    _check_slide(file_name, regions, found.drawn_on, scan)
    return replace(found, annotations=numbered(regions), skipped=found.skipped + flat)


def _check_slide(name: str, regions: list[Annotation], drawn_on: Scan | None, scan: Scan) -> None:
    """A slide may have been renamed, or converted to another format, but hardly both."""
    if drawn_on and not (scan.key and drawn_on.key == scan.key):
        resized = drawn_on.size and scan.size and drawn_on.size != scan.size
        if resized or drawn_on.slide_id != scan.slide_id:
            raise TPMILError(
                f"{name} was drawn on another scan, called {drawn_on.slide_id}, so it does not "
                f"fit the slide {scan.slide_id}."
            )
    if scan.size and regions:
        (x, y), (width, height) = scan.origin, scan.size
        shapes = [each.shape for each in regions]
        outside = (~shapely.intersects(shapely.box(x, y, x + width, y + height), shapes)).sum()
        if outside > len(regions) / 10:
            raise TPMILError(
                f"{name} seems to be drawn on another slide, or at another scale: {outside:,} of "
                f"its {len(regions):,} regions lie outside {scan.slide_id}."
            )


def numbered(regions: list[Annotation]) -> list[Annotation]:
    """Exported numbers stay. A region that was added or duplicated elsewhere gets a new one."""
    free, seen = count(max((each.number for each in regions), default=0) + 1), {0}
    for place, each in enumerate(regions):
        regions[place] = replace(each, number=next(free)) if each.number in seen else each
        seen.add(each.number)
    return regions
