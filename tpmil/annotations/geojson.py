"""Annotations as QuPath reads and writes them. It counts pixels from the scanned area's origin."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from tpmil.annotations.annotation import Annotation, class_name
from tpmil.annotations.scan import Contents, Scan, check_count
from tpmil.annotations.shapes import from_rings, to_rings
from tpmil.errors import check_version

FORMAT_VERSION = 1
_OWN = "tpmil"
_COMPUTED = "tile", "detection", "cell"


def collection(features: list[dict[str, Any]], scan: Scan, notes: Sequence[str] = ()) -> bytes:
    """A FeatureCollection that says which slide it belongs to."""
    own = {"format": FORMAT_VERSION, **vars(scan)}
    content = {"type": "FeatureCollection", "notes": notes, _OWN: own, "features": features}
    return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()


def feature(annotation: Annotation, scan: Scan, colour: Sequence[int]) -> dict[str, Any]:
    """QuPath keeps text in `metadata`, so a region's author outlasts a visit there."""
    parts = to_rings(annotation.shape, scan.origin)
    kind, coordinates = ("Polygon", parts[0]) if len(parts) == 1 else ("MultiPolygon", parts)
    metadata = {
        "number": str(annotation.number),
        "class": annotation.name,
        "author": annotation.author,
        "time": annotation.time.isoformat() if annotation.time else "",
    }
    properties = {
        "objectType": "annotation",
        "name": f"Region {annotation.number}",
        "metadata": {f"{_OWN}_{name}": value for name, value in metadata.items()},
    }
    if annotation.name:
        properties["classification"] = {"name": qupath_name(annotation.name), "color": [*colour]}
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def qupath_name(name: str) -> str:
    """QuPath splits a name at its colons, and refuses a blank part or a line break."""
    parts = (" ".join(part.split()) for part in name.split(":"))
    return ": ".join(filter(None, parts)) or "Unnamed"


def read_geojson(data: bytes, scan: Scan) -> Contents:
    """A FeatureCollection, a list of features as QuPath also writes, or a single one."""
    content = json.loads(data)
    top = content if isinstance(content, dict) else {"features": content}
    drawn_on, regions, skipped = None, [], Counter[str]()
    if own := top.get(_OWN):
        check_version("It", own["format"], FORMAT_VERSION)
        (x, y), size = own["origin"], own["size"] and tuple(own["size"])
        drawn_on = Scan(str(own["slide_id"]), (int(x), int(y)), size, own["key"])
        # Features may not have told one side where the scanned area begins.
        scan = scan if size and scan.size else drawn_on
    for each in [top] if top.get("type") == "Feature" else top["features"]:
        properties, geometry = each.get("properties") or {}, each["geometry"] or {"type": None}
        kind = properties.get("objectType") or properties.get("object_type")
        if kind in _COMPUTED:
            skipped[kind] += 1
        elif parts := _polygons(geometry):
            regions.append((parts, properties))
        else:
            skipped["point or line"] += 1
    check_count(len(regions))
    return Contents([_annotation(*each, scan) for each in regions], skipped, drawn_on)


def _polygons(geometry: dict[str, Any]) -> list[Any]:
    match geometry["type"]:
        case "Polygon":
            return [geometry["coordinates"]]
        case "MultiPolygon":
            return geometry["coordinates"]
        case "GeometryCollection":
            return [part for each in geometry["geometries"] for part in _polygons(each)]
    return []


def _annotation(parts: list[Any], properties: dict[str, Any], scan: Scan) -> Annotation:
    metadata, name = properties.get("metadata") or {}, properties.get("classification") or ""
    if not isinstance(name, str):
        name = name.get("name") or ": ".join(name.get("names", ()))
    exact, author, number, stamp = (
        str(metadata.get(f"{_OWN}_{key}", "")) for key in ("class", "author", "number", "time")
    )
    # Unless the class was changed in QuPath, it is the one that was exported, colons and all.
    name = exact if exact and qupath_name(exact) == name else class_name(name)
    (name + author).encode()  # JSON can hold half a character, which nothing could store.
    time = None
    with suppress(ValueError):
        time = datetime.fromisoformat(stamp)
    place = int(number) if number.isdecimal() and len(number) < 7 else 0
    return Annotation(from_rings(parts, scan.origin), name, place, author, time)
