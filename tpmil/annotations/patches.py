"""Which patches a slide's regions cover."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from tpmil.annotations.annotation import IGNORE, INCLUDE, Annotation
from tpmil.annotations.shapes import squares
from tpmil.features.bag import Bag
from tpmil.slides.coordinates import Box, from_scan
from tpmil.slides.grid import PatchGrid

UNMARKED, UNKNOWN = -1, -2
_HALF = 0.5 + 1e-9  # So that rounding does not give away a patch that is cut exactly in two.


def overlaps(shape: shapely.Geometry, grid: PatchGrid) -> NDArray[np.float64]:
    """The part of each patch that the shape covers [M], from 0 to 1."""
    left, top, right, bottom = shape.bounds
    (x, y), shares = grid.coords.T, np.zeros(len(grid))
    near = np.flatnonzero((x > left - grid.size) & (x < right))
    near = near[(y[near] > top - grid.size) & (y[near] < bottom)]
    # A tree prepares its own copy of the shape, which other threads may be reading. The inset
    # spares the slow path to patches that only share an edge with it, as clicked ones do.
    tree = shapely.STRtree(squares(grid[near], inset=1e-6))
    inside = tree.query(shape, "contains_properly")
    rim = np.setdiff1d(tree.query(shape, "intersects"), inside)
    shares[near[inside]] = 1
    shares[near[rim]] = _areas_within(shape, squares(grid[near[rim]])) / grid.size**2
    return shares.clip(max=1)


def patch_classes(
    annotations: Sequence[Annotation], grid: PatchGrid, names: Sequence[str]
) -> NDArray[np.intp]:
    """For each patch, the place in `names` of the class that covers over half of it.

    It is UNMARKED if no class does, and UNKNOWN if the patch is ignored, or if that class is not
    among `names`. Where regions overlap the smaller lies on top, or else the later.
    """
    marks = [each for each in annotations if each.is_mark]
    marks.sort(key=lambda each: (each.shape.area, -each.number))
    tree = shapely.STRtree([each.shape for each in marks])
    visible: dict[str, list[shapely.Geometry]] = {}
    for place, each in enumerate(marks):
        near = tree.query(each.shape)
        above = [marks[n].shape for n in near[near < place] if marks[n].name != each.name]
        rest = each.shape - shapely.union_all(above) if above else each.shape
        visible.setdefault(each.name, []).append(rest)
    classes = np.full(len(grid), UNMARKED)
    for name, shapes in visible.items():
        classes[_covered(shapes, grid)] = names.index(name) if name in names else UNKNOWN
    classes[ignored(annotations, grid)] = UNKNOWN
    return classes


def ignored(annotations: Sequence[Annotation], grid: PatchGrid) -> NDArray[np.bool_]:
    """The patches of which Ignore regions cover over half."""
    return _covered([each.shape for each in annotations if each.name == IGNORE], grid)


def too_narrow(annotations: Sequence[Annotation], grid: PatchGrid) -> int:
    """How many Ignore regions lie on patches, and yet on none that is left out."""
    shapes = [each.shape for each in annotations if each.name == IGNORE]
    if not shapes:
        return 0
    region, patch = shapely.STRtree(squares(grid, inset=1e-6)).query(shapes, "intersects")
    return len(np.setdiff1d(region, region[ignored(annotations, grid)[patch]]))


def without_ignored(bag: Bag, annotations: Sequence[Annotation]) -> Bag:
    """It may be left empty. A bag whose patches have no places stays as it is."""
    if bag.grid is None or not annotations:
        return bag
    return bag.select(np.flatnonzero(~ignored(annotations, bag.grid)))


def misplaced(annotations: Sequence[Annotation], grid: PatchGrid) -> bool:
    """Whether the marks seem to be another slide's: by area, most of them touch no patch."""
    shapes = np.array([each.shape for each in annotations if each.is_mark], object)
    covers = [*squares(grid), *(each.shape for each in annotations if each.name == IGNORE)]
    touching, _ = shapely.STRtree(covers).query(shapes, "intersects")
    return bool(shapely.area(shapes[np.unique(touching)]).sum() < shapely.area(shapes).sum() / 2)


def without_misplaced(annotations: Sequence[Annotation], bag: Bag) -> tuple[Annotation, ...]:
    """Those to learn from. A small region may well miss every patch of a sample."""
    if bag.grid is not None and not bag.sampled_from and misplaced(annotations, bag.grid):
        return tuple(each for each in annotations if not each.is_mark)
    return tuple(annotations)


def included(annotations: Sequence[Annotation], bounds: Box, size: int) -> PatchGrid:
    """The cells of a scan's grid of which Include regions cover over half, tissue or not."""
    shapes = [each.shape for each in annotations if each.name == INCLUDE]
    rows, columns = np.indices((-(-bounds.height // size), -(-bounds.width // size)))
    cells = np.column_stack([columns.ravel(), rows.ravel()])
    grid = PatchGrid(from_scan(cells * size, bounds), size)
    return grid[_covered(shapes, grid)]


def _covered(shapes: Sequence[shapely.Geometry], grid: PatchGrid) -> NDArray[np.bool_]:
    """A union is slow, and matters only to a patch that several shapes cover in part."""
    covered, total = np.zeros(len(grid), bool), np.zeros(len(grid))
    for shape in shapes:
        shares = overlaps(shape, grid)
        covered, total = covered | (shares > _HALF), total + shares
    if len(shared := np.flatnonzero(~covered & (total > _HALF))):
        boxes = squares(grid[shared])
        box, shape = shapely.STRtree(shapes).query(boxes, "intersects")
        pieces = shapely.intersection(boxes[box], np.array(shapes, object)[shape])
        areas = [shapely.union_all(pieces[box == n]).area for n in range(len(boxes))]
        covered[shared] = np.array(areas) / grid.size**2 > _HALF
    return covered


def _areas_within(shape: shapely.Geometry, boxes: NDArray[np.object_]) -> NDArray[np.float64]:
    """A long outline is first cut down to each half of the boxes, or every box would walk it."""
    if len(boxes) <= 16 or shapely.get_num_coordinates(shape) <= 64:
        return shapely.area(shapely.intersection(shape, boxes))
    corners, areas = shapely.bounds(boxes)[:, :2], np.empty(len(boxes))
    for half in np.array_split(corners[:, np.ptp(corners, axis=0).argmax()].argsort(), 2):
        parts = shapely.get_parts(shape & shapely.box(*shapely.total_bounds(boxes[half])))
        polygons = shapely.multipolygons(parts[shapely.area(parts) > 0])
        areas[half] = _areas_within(polygons, boxes[half]) if polygons else 0
    return areas
