"""Reviews. Rows are only ever added, so two tabs cannot undo each other's work."""

import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import datetime
from pathlib import Path

from tpmil.analysis.opinions import Opinions
from tpmil.analysis.review import Review
from tpmil.store import by_content, database
from tpmil.store.keys import content_of


def save_review(slide: Path, review: Review) -> None:
    by_content.insert("reviews", slide, asdict(review) | {"time": review.time.isoformat()})


def reviews_of(slide: Path) -> list[Review]:
    """Newest first."""
    sql = "SELECT * FROM reviews WHERE content = ? ORDER BY id DESC"
    return list(map(_review, database.query(sql, content_of(slide))))


def latest_reviews(slides: Iterable[Path], recall: bool = False) -> dict[Path, Opinions]:
    """Of each slide that has been reviewed. `recall` is `by_content.by_slide`'s."""
    found = by_content.every("reviews", slides, recall)
    return {slide: Opinions(tuple(map(_review, rows))) for slide, rows in found.items()}


def reader_names() -> list[str]:
    sql = "SELECT DISTINCT reviewer FROM reviews WHERE reviewer != '' ORDER BY reviewer"
    return [name for (name,) in database.query(sql)]


def _review(row: sqlite3.Row) -> Review:
    values = {field.name: row[field.name] for field in fields(Review)}
    values |= {"time": datetime.fromisoformat(row["time"]), "blind": bool(row["blind"])}
    return Review(**values)
