"""Where each kind of TIFF records its µm/px and its objective."""

import re
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage

from tpmil.slides.readers.tiff_metadata import qptiff_field

Recorded = tuple[tuple[float, float] | None, float | None]

_MICRONS_IN_TIFF_UNIT: dict[int, float] = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 10_000,
    RESUNIT.MILLIMETER: 1000,
    RESUNIT.MICROMETER: 1,
}
_MICRONS_IN_NAMED_UNIT = {
    # Both the micro sign and the Greek mu are written, and ImageJ writes the former as an escape.
    **dict.fromkeys(("\u00b5m", "\u03bcm", "\\u00B5m", "um", "micron", "microns"), 1.0),
    **{"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "in": 25_400, "inch": 25_400},
}
_NUMBER = r"\d*[.,]?\d+(?:[eE][-+]?\d+)?"


def recorded_scale(file: TiffFile, page: TiffPage) -> Recorded:
    """The µm/px across and down, and the objective power. Either may be missing."""
    if file.pages.first.is_svs:
        mpp = _aperio_field(page, "MPP")
        return (mpp, mpp) if mpp else None, _aperio_field(page, "AppMag")
    if page.is_qpi:
        mpp = _qptiff_number(page, "PixelSizeMicrons")
        power = _qptiff_number(page, "Magnification") or _qptiff_number(page, "Objective")
        # The scan profile lists the pixel sizes of previews too, so the page's own tag is first.
        return _resolution(file, page) or ((mpp, mpp) if mpp else None), power
    mpp_xy, power = _ome(file.ome_metadata, page) if file.ome_metadata else (None, None)
    return mpp_xy or _resolution(file, page), power


def _qptiff_number(page: TiffPage, name: str) -> float | None:
    found = re.match(_NUMBER, qptiff_field(page, name))  # An objective is written as "20x".
    return float(found[0].replace(",", ".")) if found else None


def _aperio_field(page: TiffPage, name: str) -> float | None:
    # Scanners set to a European language write a decimal comma.
    values = re.findall(rf"\|\s*{name}\s*=\s*({_NUMBER})", page.description)
    return float(values[-1].replace(",", ".")) if values else None  # The last, as in OpenSlide.


def _ome(xml: str, page: TiffPage) -> Recorded:
    root = ElementTree.fromstring(xml)
    objective = root.find(".//{*}Objective[@NominalMagnification]")
    power = None if objective is None else float(objective.attrib["NominalMagnification"])
    this_image = f".//{{*}}Pixels[@SizeX='{page.imagewidth}'][@SizeY='{page.imagelength}']"
    pixels = root.find(this_image + "[@PhysicalSizeX][@PhysicalSizeY]")
    if pixels is None:
        return None, power
    across, down = (
        float(pixels.attrib[name]) * _MICRONS_IN_NAMED_UNIT.get(pixels.get(f"{name}Unit", "um"), 0)
        for name in ("PhysicalSizeX", "PhysicalSizeY")
    )
    return (across, down) if across else None, power


def _resolution(file: TiffFile, page: TiffPage) -> tuple[float, float] | None:
    microns = _MICRONS_IN_TIFF_UNIT.get(page.resolutionunit)
    # TIFF has no unit for microns, so ImageJ names its unit in the description.
    if file.imagej_metadata and not (microns and "ResolutionUnit" in page.tags):
        microns = _MICRONS_IN_NAMED_UNIT.get(file.imagej_metadata.get("unit", ""))
    across, down = page.resolution
    if not (microns and across and down and "XResolution" in page.tags):
        return None
    return microns / across, microns / down
