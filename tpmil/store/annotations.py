"""The regions drawn on slides. Each change touches one region, so tabs and readers cannot clash.

A deleted region is only hidden, and its number is never given to another.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from threading import Lock

import shapely

from tpmil.annotations.annotation import IGNORE, INCLUDE, Annotation
from tpmil.errors import TPMILError
from tpmil.store import database
from tpmil.store.by_content import by_slide, forget
from tpmil.store.features import slide_key_in
from tpmil.store.keys import content_of

_ONE = "content = :content AND number = :number"
# It keeps the number that it brings, unless the slide has had a region of that number.
_ADD = f"""
    INSERT INTO annotations (content, bytes, number, name, shape, author, time)
    SELECT :content, :bytes,
        iif(:number AND NOT EXISTS (SELECT 1 FROM annotations WHERE {_ONE}), :number,
            1 + coalesce((SELECT max(number) FROM annotations WHERE content = :content), 0)),
        :name, :shape, :author, :time
    RETURNING *
"""
_adding = Lock()  # Between looking for repeats and saving.


def annotations_on(slide: Path) -> list[Annotation]:
    """In the order of their numbers. Here and below, a slide's feature file can stand for it."""
    sql = "SELECT * FROM annotations WHERE content = ? AND NOT deleted ORDER BY number"
    return list(map(_annotation, database.query(sql, _content(slide))))


def saved_annotations(
    slides: Iterable[Path], changing_results: bool = False
) -> dict[Path, list[Annotation]]:
    """Those of each slide that has any, in one query: all, or only Ignore and Include regions.

    Only a slide whose size is in the table is read.
    """
    sql = "SELECT * FROM annotations WHERE NOT deleted AND (name IN (?, ?) OR ?) ORDER BY number"
    rows = database.query(sql, IGNORE, INCLUDE, not changing_results)
    found = by_slide(rows, slides, stands_for=slide_key_in)
    return {slide: list(map(_annotation, own)) for slide, own in found.items()}


def names_in_use(slides: Iterable[Path]) -> list[tuple[str, str]]:
    """Each class and author on these slides, in the order of first use. No shape is read."""
    sql = """
        SELECT content, bytes, name, author, min(rowid) AS first FROM annotations
        WHERE NOT deleted GROUP BY content, name, author
    """
    found = by_slide(database.query(sql), slides, True, slide_key_in)
    rows = [row for own in found.values() for row in own]
    rows.sort(key=lambda row: row["first"])
    return list(dict.fromkeys((row["name"], row["author"]) for row in rows))


def marked_among(slides: Iterable[Path]) -> list[Path]:
    """Those that had regions when they were last looked at, without a look at each of them."""
    sql = "SELECT DISTINCT content, bytes FROM annotations WHERE NOT deleted"
    return list(by_slide(database.query(sql), slides, True, slide_key_in))


def add_annotations(slide: Path, annotations: Sequence[Annotation]) -> list[Annotation]:
    """Save all or none, and return them with their numbers and times.

    One that its author has saved already is left out, so a message or a file may come twice.
    """
    forget(slide)
    # A feature file does not tell the size of its slide.
    size = None if slide_key_in(slide) else slide.stat().st_size
    place = {"content": _content(slide), "bytes": size}
    sql = "SELECT name, author, shape FROM annotations WHERE content = ? AND NOT deleted"
    with _adding:
        saved, rows = set(map(tuple, database.query(sql, place["content"]))), []
        for each in annotations:
            row = {"name": each.name, "author": each.author, "shape": _stored(each.shape)}
            if (values := tuple(row.values())) not in saved:
                saved.add(values)
                time = (each.time or _now()).isoformat()
                rows.append({**place, **row, "number": each.number, "time": time})
        return list(map(_annotation, database.write(_ADD, *rows)))


def edit_annotation(
    slide: Path,
    number: int,
    author: str,
    *,
    name: str | None = None,
    shape: shapely.MultiPolygon | None = None,
) -> Annotation:
    """Change a region's class or its shape. Only its author may, since it stands in their name.

    Anyone may change one that has no author, and it stays nobody's.
    """
    sql = f"""
        UPDATE annotations
        SET name = coalesce(:name, name), shape = coalesce(:shape, shape), time = :time
        WHERE {_ONE} AND NOT deleted AND author IN (:author, '') RETURNING *
    """
    row = {"content": _content(slide), "number": number, "author": author, "name": name}
    row |= {"shape": None if shape is None else _stored(shape), "time": _now().isoformat()}
    if changed := database.write(sql, row):
        return _annotation(changed[0])
    if owners := [each.author for each in annotations_on(slide) if each.number == number]:
        raise TPMILError(f"Region {number} was drawn by {owners[0]}. Draw one of your own.")
    raise TPMILError(f"Region {number} has been deleted.")


def delete_annotations(slide: Path, numbers: Iterable[int]) -> None:
    _set_deleted(slide, numbers, True)


def restore_annotations(slide: Path, numbers: Iterable[int]) -> None:
    """Undo their deletion."""
    _set_deleted(slide, numbers, False)


def _set_deleted(slide: Path, numbers: Iterable[int], deleted: bool) -> None:
    change = {"content": _content(slide), "deleted": deleted}
    sql = f"UPDATE annotations SET deleted = :deleted WHERE {_ONE}"
    database.write(sql, *(change | {"number": number} for number in numbers))


def _content(slide: Path) -> str:
    return slide_key_in(slide) or content_of(slide)


def _stored(shape: shapely.MultiPolygon) -> bytes:
    if not shape:
        raise TPMILError("The outline encloses nothing, so it was not saved.")
    return shape.wkb


def _now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)


def _annotation(row: sqlite3.Row) -> Annotation:
    shape, time = shapely.from_wkb(row["shape"]), datetime.fromisoformat(row["time"])
    return Annotation(shape, row["name"], row["number"], row["author"], time)
