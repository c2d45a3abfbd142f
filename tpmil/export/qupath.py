"""The patches as tiles that QuPath lays over the slide."""

import json
import math
from typing import Any

import numpy as np

from tpmil.export import wording
from tpmil.export.case import Case
from tpmil.export.colours import ramp
from tpmil.export.layers import prototype_layer
from tpmil.slides.coordinates import to_scan


def geojson(case: Case) -> bytes:
    """A FeatureCollection. QuPath counts pixels from the origin of the scanned area."""
    analysis, grid = case.analysis, case.analysis.grid
    assert grid is not None
    corners = to_scan(grid.coords, case.slide.bounds) if case.slide else grid.coords
    tiles = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [_ring(x, y, grid.size)]},
            "properties": {"objectType": "tile", "classification": kind, "measurements": values},
        }
        for (x, y), kind, values in zip(
            corners.tolist(), _classifications(case), _measurements(case), strict=True
        )
    ]
    synthetic = [wording.SYNTHETIC] if analysis.synthetic else []
    notes = [*synthetic, *analysis.warnings, wording.DISCLAIMER]
    collection = {"type": "FeatureCollection", "notes": notes, "features": tiles}
    return json.dumps(collection, separators=(",", ":"), allow_nan=False).encode()


def _ring(x: int, y: int, size: int) -> tuple[tuple[int, int], ...]:
    return (x, y), (x + size, y), (x + size, y + size), (x, y + size), (x, y)


def _classifications(case: Case) -> list[dict[str, Any]]:
    """Each patch's nearest prototype or, for a model without them, its attention."""
    if case.analysis.prototypes:
        layer = prototype_layer(case.analysis, case.colours)
        names, colours, levels = layer.names, layer.colours, layer.levels
    else:
        names, colours = ("Attention below average", "Attention above average"), ramp()[[0, -1]]
        levels = (case.analysis.relative_attention > 1).astype(np.uint8)
    kinds = [
        {"name": _class_name(name), "color": rgb}
        for name, rgb in zip(names, colours[:, :3].tolist(), strict=True)
    ]
    return [kinds[level] for level in levels.tolist()]


def _class_name(name: str) -> str:
    """QuPath splits a name at its colons, and refuses a blank part or a line break."""
    parts = (" ".join(part.split()) for part in name.split(":"))
    return ": ".join(filter(None, parts)) or "Unnamed"


def _measurements(case: Case) -> list[dict[str, float]]:
    """QuPath refuses a file with a null among its measurements, so those are left out."""
    analysis = case.analysis
    names = ["Attention", "Attention over average"]
    names += [f"Distance to {wording.title(name)}" for name in analysis.prototypes]
    short = np.column_stack([analysis.relative_attention, analysis.distances]).round(4)
    return [
        {name: value for name, value in zip(names, row, strict=True) if math.isfinite(value)}
        for row in np.column_stack([analysis.attention, short]).tolist()
    ]
