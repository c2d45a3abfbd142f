"""Looking things up in the XML of an OME-TIFF or a QPTIFF."""

import re
from xml.etree.ElementTree import Element, fromstring

from tifffile import TiffFile, TiffPage


def ome_image(file: TiffFile, page: TiffPage) -> Element | None:
    """The first Image element that has the page's size."""
    if not file.ome_metadata:
        return None
    this_size = f"[@SizeX='{page.imagewidth}'][@SizeY='{page.imagelength}']"
    return fromstring(file.ome_metadata).find(f"{{*}}Image/{{*}}Pixels{this_size}/..")


def ome_pixels(file: TiffFile, page: TiffPage) -> Element | None:
    image = ome_image(file, page)
    return None if image is None else image.find("{*}Pixels")


def ome_channels(file: TiffFile, page: TiffPage) -> list[Element]:
    pixels = ome_pixels(file, page)
    return [] if pixels is None else pixels.findall("{*}Channel")


def qptiff_field(page: TiffPage, name: str) -> str:
    """The text of the first element of this name, or an empty string."""
    if "<PerkinElmer-QPI-ImageDescription" not in page.description:
        return ""
    found = re.search(rf"<{name}>([^<]*)</{name}>", page.description)
    return found[1].strip() if found else ""
