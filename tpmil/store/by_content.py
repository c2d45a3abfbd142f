"""Rows that are filed under a slide's content, so that they follow a moved or renamed file."""

import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tpmil.files import at_once
from tpmil.store import database
from tpmil.store.keys import content_of


def insert(table: str, slide: Path, values: dict[str, object]) -> None:
    row = values | {"content": content_of(slide), "bytes": slide.stat().st_size}
    places = ", ".join("?" * len(row))
    database.write(f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({places})", [*row.values()])


def every(table: str, slides: Iterable[Path]) -> dict[Path, list[sqlite3.Row]]:
    """The rows of each slide that has any, newest first. Only files of a size in them are read."""
    rows = database.query(f"SELECT * FROM {table} ORDER BY rowid DESC")
    sizes, by_content = {row["bytes"] for row in rows}, dict[str, list[sqlite3.Row]]()
    for row in rows:
        by_content.setdefault(row["content"], []).append(row)
    found = {}

    def look(slide: Path) -> None:
        with suppress(OSError, KeyError):  # It cannot be read, or has no row.
            if slide.stat().st_size in sizes:
                found[slide] = by_content[content_of(slide)]

    at_once(look, slides if rows else ())
    return found


def latest(table: str, slides: Iterable[Path]) -> dict[Path, sqlite3.Row]:
    return {slide: rows[0] for slide, rows in every(table, slides).items()}
