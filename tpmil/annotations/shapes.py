"""Valid polygons from whatever was drawn. Every shape of an annotation is made here."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely import MultiPolygon

from tpmil.errors import TPMILError
from tpmil.slides.grid import PatchGrid

_DECIMALS = 2  # As in QuPath's files, so that a shape comes back from there unchanged.
_FARTHEST = 10**7  # Pixels. The largest scans are a twentieth of that.
_MOST_NEIGHBOURS = 30  # For each segment, on average. Those of a clean outline have three.
_MOST_CORNERS = 300_000  # Every other patch of a large slide has half as many.


def outline(points: ArrayLike) -> MultiPolygon:
    """All that a line through `points` [n, 2] encloses. The last point joins the first.

    A loop or an overshoot takes nothing away, and both halves of a figure of eight are kept. The
    shape is empty if the line encloses nothing.
    """
    return from_rings([[points]], (0, 0))


def from_rings(polygons: Iterable[Sequence[ArrayLike]], origin: tuple[int, int]) -> MultiPolygon:
    """From GeoJSON's coordinates of a MultiPolygon: for each part its outline, then its holes.

    `origin` is where the points are counted from.
    """
    parts = []
    for rings in polygons:
        points = [_points(ring, origin) for ring in rings]
        if points and len(points[0]) > 2:
            parts.append(shapely.Polygon(points[0], [hole for hole in points[1:] if len(hole) > 2]))
    shape = MultiPolygon(parts)
    if shapely.get_num_coordinates(shape) > _MOST_CORNERS:
        raise TPMILError(f"A region has more corners than the limit of {_MOST_CORNERS:,}.")
    if not shape.is_valid:
        _check_tangles(shape)
        return tidy(shapely.make_valid(shape, method="structure", keep_collapsed=False))
    return shapely.normalize(shape)


def to_rings(shape: MultiPolygon, origin: tuple[int, int]) -> list[list[Any]]:
    """The reverse of `from_rings`, with every ring closed."""
    return [
        [
            (shapely.get_coordinates(ring) - origin).round(_DECIMALS).tolist()
            for ring in shapely.get_rings(part)
        ]
        for part in shape.geoms
    ]


def of_patches(patches: PatchGrid) -> MultiPolygon:
    """One shape that covers just these patches, as when they were clicked or lassoed."""
    return tidy(shapely.simplify(shapely.union_all(squares(patches)), 0))


def squares(patches: PatchGrid, inset: float = 0) -> NDArray[np.object_]:
    return shapely.box(*(patches.coords + inset).T, *(patches.coords + patches.size - inset).T)


def tidy(geometry: shapely.Geometry) -> MultiPolygon:
    """The result of a union or a difference as an annotation's shape, without stray lines."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    polygons = MultiPolygon([part for part in parts if part.area])
    rounded = shapely.set_precision(shapely.set_precision(polygons, 10**-_DECIMALS), 0)
    return shapely.normalize(MultiPolygon(list(shapely.get_parts(rounded))))


def _points(ring: ArrayLike, origin: tuple[int, int]) -> NDArray[np.float64]:
    try:
        points = np.asarray(ring, np.float64)
    except (OverflowError, TypeError, ValueError):
        points = np.array([np.nan])
    if not points.size:
        return np.empty((0, 2))
    if points.ndim != 2 or points.shape[1] < 2 or not (abs(points[:, :2]) < _FARTHEST).all():
        raise TPMILError("An outline has a point whose coordinates are not valid.")
    points = (points[:, :2] + origin).round(_DECIMALS)
    return points[np.diff(points, axis=0, prepend=np.nan).any(1)]  # Without repeats.


def _check_tangles(shape: MultiPolygon) -> None:
    """Crossings grow with the square of the corners, and repairing a scribble could take hours."""
    corners, ring = shapely.get_coordinates(shapely.get_rings(shape.geoms), return_index=True)
    is_segment = ring[:-1] == ring[1:]
    segments = shapely.linestrings(np.stack([corners[:-1], corners[1:]], 1)[is_segment])
    tree = shapely.STRtree(segments)
    allowed = min(_MOST_NEIGHBOURS * len(segments), 5 * len(segments) + _MOST_CORNERS)
    for start in range(0, len(segments), 16):
        allowed -= tree.query(segments[start : start + 16]).shape[1]
        if allowed < 0:
            raise TPMILError(
                "An outline crosses itself, and is too tangled to repair. Draw it again."
            )
