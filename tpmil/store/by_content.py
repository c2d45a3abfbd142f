"""Rows that are filed under a slide's content, so that they follow a moved or renamed file."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tpmil.files import at_once
from tpmil.store import database
from tpmil.store.keys import content_of

Rows = list[sqlite3.Row]


class _Seen(NamedTuple):
    """`content` is empty if no row had the file's size."""

    size: int
    content: str


_seen: defaultdict[object, dict[Path, _Seen]] = defaultdict(dict)


def insert(table: str, slide: Path, values: dict[str, object]) -> None:
    forget(slide)
    row = values | {"content": content_of(slide), "bytes": slide.stat().st_size}
    places = ", ".join("?" * len(row))
    database.write(f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({places})", [*row.values()])


def every(table: str, slides: Iterable[Path], recall: bool = False) -> dict[Path, Rows]:
    """The rows of each slide that has any, newest first."""
    return by_slide(database.query(f"SELECT * FROM {table} ORDER BY rowid DESC"), slides, recall)


def by_slide(
    rows: Rows,
    slides: Iterable[Path],
    recall: bool = False,
    stands_for: Callable[[Path], str] | None = None,
) -> dict[Path, Rows]:
    """The rows of each slide that has any. Only files of a size in them are read.

    `stands_for` gives the content key of the slide that a file was made from, or "". With `recall`,
    a file is taken to be as it was when it was last looked at. That is for a question about a whole
    folder that every click asks, and that decides no result.
    """
    if not rows:
        return {}
    sizes, by_content = {row["bytes"] for row in rows}, dict[str, Rows]()
    for row in rows:
        by_content.setdefault(row["content"], []).append(row)
    seen = _seen[stands_for]

    def is_worth_reading(size: int) -> bool:
        return size in sizes or None in sizes

    def recalled(slide: Path) -> str | None:
        known = seen.get(slide) if recall else None
        is_enough = known and (known.content or not is_worth_reading(known.size))
        return known.content if known and is_enough else None

    def look(slide: Path) -> str:
        try:
            size, content = slide.stat().st_size, stands_for(slide) if stands_for else ""
            if not content and is_worth_reading(size):
                content = content_of(slide)
        except OSError:
            seen.pop(slide, None)
            return ""
        seen[slide] = _Seen(size, content)
        return content

    # Not read back from `seen`, which other threads overwrite for other rows meanwhile.
    contents = {slide: recalled(slide) for slide in slides}
    due = [slide for slide, content in contents.items() if content is None]
    contents.update(zip(due, at_once(look, due), strict=True))
    return {slide: by_content[key] for slide, key in contents.items() if key and key in by_content}


def forget(slide: Path) -> None:
    """Before a row is added for it, as it may have been replaced since it was last looked at."""
    for seen in list(_seen.values()):
        seen.pop(slide, None)
