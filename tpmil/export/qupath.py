"""The patches as tiles that QuPath lays over the slide."""

import json
import math
from typing import Any

import numpy as np

from tpmil.render import wording
from tpmil.render.colours import ramp
from tpmil.render.layers import evidence_title, prototype_layer
from tpmil.render.slide_result import SlideResult
from tpmil.slides.coordinates import to_scan


def geojson(result: SlideResult) -> bytes:
    """A FeatureCollection. QuPath counts pixels from the origin of the scanned area."""
    analysis, grid = result.analysis, result.map_grid
    assert grid is not None
    corners = to_scan(grid.coords, result.slide.bounds) if result.slide else grid.coords
    tiles = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [_ring(x, y, grid.size)]},
            "properties": {"objectType": "tile", "classification": kind, "measurements": values},
        }
        for (x, y), kind, values in zip(
            corners.tolist(), _classifications(result), _measurements(result), strict=True
        )
    ]
    notes = [*wording.export_notes(analysis), wording.DISCLAIMER]
    collection = {"type": "FeatureCollection", "notes": notes, "features": tiles}
    return json.dumps(collection, separators=(",", ":"), allow_nan=False).encode()


def _ring(x: int, y: int, size: int) -> tuple[tuple[int, int], ...]:
    return (x, y), (x + size, y), (x + size, y + size), (x, y + size), (x, y)


def _classifications(result: SlideResult) -> list[dict[str, Any]]:
    """Each patch's nearest prototype or, for a model without them, its attention."""
    if result.analysis.prototypes:
        layer = prototype_layer(result.map, result.colours)
        names, colours, levels = layer.names, layer.colours, layer.levels
    else:
        names, colours = ("Attention below average", "Attention above average"), ramp()[[0, -1]]
        levels = (result.map.relative_attention > 1).astype(np.uint8)
    kinds = [
        {"name": _class_name(name), "color": rgb}
        for name, rgb in zip(names, colours[:, :3].tolist(), strict=True)
    ]
    return [kinds[level] for level in levels.tolist()]


def _class_name(name: str) -> str:
    """QuPath splits a name at its colons, and refuses a blank part or a line break."""
    parts = (" ".join(part.split()) for part in name.split(":"))
    return ": ".join(filter(None, parts)) or "Unnamed"


def _measurements(result: SlideResult) -> list[dict[str, float]]:
    """QuPath refuses a file with a null among its measurements, so those are left out."""
    analysis, values = result.analysis, result.map
    # A finer map's cells have no share of the attention, since they do not enter the answer.
    share = np.full(len(values.distances), np.nan) if result.finer else analysis.attention
    names = ["Attention", "Attention over average"]
    names += [f"Distance to {wording.title(name)}" for name in analysis.prototypes]
    names += map(evidence_title, analysis.classes)
    short = np.column_stack([values.relative_attention, values.distances, values.relative_evidence])
    rows = np.column_stack([share, short.round(4)])
    if not result.model.gives_verdict:
        names, rows = names[2:], rows[:, 2:]
    return [
        {name: value for name, value in zip(names, row, strict=True) if math.isfinite(value)}
        for row in rows.tolist()
    ]
