"""Rectangular regions and plain grids, whose overlaps can be worked out by hand."""

import json

import numpy as np

from tpmil.annotations.annotation import Annotation
from tpmil.annotations.shapes import outline
from tpmil.slides.grid import PatchGrid


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def box(*edges):
    return outline(corners(*edges))


def region(name, *edges, **others):
    return Annotation(box(*edges), name, **others)


def full_grid(columns, rows, size=100):
    """In raster order."""
    return PatchGrid(np.indices((rows, columns))[::-1].reshape(2, -1).T * size, size)


def write_geojson(path, *regions):
    """A file as QuPath exports it. Each region is a class, then its left, top, right and bottom."""
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [corners(*edges)]},
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for name, *edges in regions
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
