"""Where each kind of TIFF records its µm/px and its objective."""

import re
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage

Recorded = tuple[tuple[float, float] | None, float | None]

_MICRONS_IN_TIFF_UNIT: dict[int, float] = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 10_000,
    RESUNIT.MILLIMETER: 1000,
    RESUNIT.MICROMETER: 1,
}
# Both the micro sign and the Greek mu are written.
_MICRONS_IN_OME_UNIT = {"nm": 1e-3, "\u00b5m": 1, "\u03bcm": 1, "um": 1, "mm": 1e3, "cm": 1e4}


def recorded_scale(file: TiffFile, page: TiffPage) -> Recorded:
    """The µm/px across and down, and the objective power. Either may be missing."""
    if file.is_svs:
        mpp = _aperio_field(page, "MPP")
        return (mpp, mpp) if mpp else None, _aperio_field(page, "AppMag")
    mpp_xy, power = _ome(file.ome_metadata, page) if file.ome_metadata else (None, None)
    return mpp_xy or _resolution(page), power


def _aperio_field(page: TiffPage, name: str) -> float | None:
    # Scanners set to a European language write a decimal comma.
    values = re.findall(rf"\|\s*{name}\s*=\s*(\d*[.,]?\d+(?:[eE][-+]?\d+)?)", page.description)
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
        float(pixels.attrib[name]) * _MICRONS_IN_OME_UNIT.get(pixels.get(f"{name}Unit", "um"), 0)
        for name in ("PhysicalSizeX", "PhysicalSizeY")
    )
    return (across, down) if across else None, power


def _resolution(page: TiffPage) -> tuple[float, float] | None:
    microns = _MICRONS_IN_TIFF_UNIT.get(page.resolutionunit)
    across, down = page.resolution
    if not (microns and across and down and "XResolution" in page.tags):
        return None
    return microns / across, microns / down
