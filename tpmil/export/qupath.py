"""Regions, and the patches as tiles, for QuPath to lay over the slide."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tpmil.annotations.annotation import Annotation
from tpmil.annotations.geojson import collection, feature, qupath_name
from tpmil.annotations.scan import Scan
from tpmil.render import wording
from tpmil.render.colours import palette, ramp
from tpmil.render.layers import evidence_title, prototype_layer
from tpmil.render.slide_result import SlideResult


def geojson(result: SlideResult) -> bytes:
    """A FeatureCollection. QuPath counts pixels from the origin of the scanned area."""
    analysis, grid = result.analysis, result.map_grid
    assert grid is not None
    scan = Scan.of(result.slide) if result.slide else result.scan or Scan(analysis.slide_id)
    corners = grid.coords - scan.origin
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
    regions = _regions(result.annotations, scan, result.region_colours)
    return collection([*tiles, *regions], scan, notes)


def regions_geojson(
    annotations: Sequence[Annotation], scan: Scan, colours: dict[str, str]
) -> bytes:
    """The regions alone, which need no result."""
    return collection(_regions(annotations, scan, colours), scan)


def _regions(
    annotations: Sequence[Annotation], scan: Scan, colours: dict[str, str]
) -> list[dict[str, Any]]:
    rgb = {name: palette([colour])[0, :3].tolist() for name, colour in colours.items()}
    return [feature(each, scan, rgb[each.name]) for each in annotations]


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
        {"name": qupath_name(name), "color": rgb}
        for name, rgb in zip(names, colours[:, :3].tolist(), strict=True)
    ]
    return [kinds[level] for level in levels.tolist()]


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
