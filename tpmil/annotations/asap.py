"""Annotations as ASAP writes them, CAMELYON's among them. It counts level-0 pixels."""

from collections import Counter
from dataclasses import replace
from xml.etree.ElementTree import Element

import shapely
from defusedxml.ElementTree import fromstring

from tpmil.annotations.annotation import Annotation, class_name
from tpmil.annotations.scan import Contents, check_count
from tpmil.annotations.shapes import outline, tidy
from tpmil.errors import TPMILError
from tpmil.model.model import NEGATIVE
from tpmil.names import name_key

_AREAS = "polygon", "spline", "rectangle"
# CAMELYON16 numbers its groups. ASAP has no holes, so they are drawn as groups of their own.
_GROUPS = {"_0": "Tumor", "_1": "Tumor", "none": ""} | dict.fromkeys(
    ("_2", "exclusion", "normal"), NEGATIVE
)


def read_asap(data: bytes) -> Contents:
    root = fromstring(data, forbid_dtd=True)
    if root.tag != "ASAP_Annotations":
        raise TPMILError("Its XML is not ASAP's. Open it in QuPath, and export GeoJSON.")
    regions, exclusions, skipped = list[Annotation](), list[Annotation](), Counter[str]()
    elements = root.findall("Annotations/Annotation")
    check_count(len(elements))
    for each in elements:
        group = each.get("PartOfGroup", "")
        if each.get("Type", "Polygon").lower() not in _AREAS:
            skipped["point or line"] += 1
            continue
        corners = sorted(each.iter("Coordinate"), key=lambda corner: int(corner.get("Order", 0)))
        fixed = _GROUPS.get(name_key(group))
        name = class_name(group) if fixed is None else fixed
        kind = exclusions if fixed == NEGATIVE else regions
        kind.append(Annotation(outline(list(map(_point, corners))), name))
    return Contents(_cut_holes(regions, exclusions), skipped)


def _point(corner: Element) -> list[float]:
    """ASAP writes a decimal comma in some locales."""
    return [float(corner.attrib[axis].replace(",", ".")) for axis in "XY"]


def _cut_holes(regions: list[Annotation], exclusions: list[Annotation]) -> list[Annotation]:
    """An exclusion is cut from the larger regions that it meets.

    One whose middle lies in none of them is more than a hole, and stays as other tissue.
    """
    tree, used, cut = shapely.STRtree([each.shape for each in exclusions]), set(), []
    middles = shapely.point_on_surface(tree.geometries)
    for region in regions:
        near = tree.query(region.shape, "intersects")
        holes = near[shapely.area(tree.geometries[near]) < region.shape.area]
        used.update(holes[shapely.contains(region.shape, middles[holes])].tolist())
        rest = region.shape - shapely.union_all(tree.geometries[holes])
        cut.append(replace(region, shape=tidy(rest)) if len(holes) else region)
    return cut + [each for place, each in enumerate(exclusions) if place not in used]
