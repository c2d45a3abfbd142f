"""Up to version 2 of the database, regions were kept inside reviews. This moves them out."""

import json
import sqlite3
from itertools import count, groupby

from shapely import MultiPoint, MultiPolygon

from tpmil.annotations.shapes import outline, tidy
from tpmil.errors import TPMILError

_ADD = """INSERT INTO annotations (content, bytes, number, name, shape, author, time, deleted)
    VALUES (:content, :bytes, :number, '', :shape, :reviewer, :time, :deleted)"""


def migrate_regions(database: sqlite3.Connection) -> None:
    """Each review copied the regions of the one before, so the first to hold one is its author's.

    A region stays if the slide's last review has it, or its author's last. Others are deleted.
    """
    rows = database.execute("SELECT * FROM reviews ORDER BY content, id").fetchall()
    for _, reviews in groupby(rows, lambda row: row["content"]):
        first: dict[str, sqlite3.Row] = {}
        latest: dict[str, list[str]] = {}
        for review in reviews:
            last = latest[review["reviewer"]] = [*map(json.dumps, json.loads(review["regions"]))]
            for region in last:
                first.setdefault(region, review)
        # Those that are on the screen today keep their numbers.
        order, numbers = dict.fromkeys([*last, *first]), count(1)
        for region, review in ((region, first[region]) for region in order):
            if shape := _shape(json.loads(region)):
                deleted = region not in last + latest[review["reviewer"]]
                values = {"number": next(numbers), "shape": shape.wkb, "deleted": deleted}
                database.execute(_ADD, dict(review) | values)


def _shape(points: list[list[int]]) -> MultiPolygon:
    try:
        return outline(points)
    except TPMILError:  # A scribble still shows where it was.
        return tidy(MultiPoint(points).convex_hull)
