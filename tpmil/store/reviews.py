"""Reviews. Rows are only ever added, so two tabs cannot undo each other's work."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import datetime
from pathlib import Path

from tpmil.analysis.review import Review
from tpmil.store import by_content, database
from tpmil.store.keys import content_of


def save_review(slide: Path, review: Review) -> None:
    as_text = {"regions": json.dumps(review.regions), "time": review.time.isoformat()}
    by_content.insert("reviews", slide, asdict(review) | as_text)


def reviews_of(slide: Path) -> list[Review]:
    """Newest first."""
    sql = "SELECT * FROM reviews WHERE content = ? ORDER BY id DESC"
    return list(map(_review, database.query(sql, content_of(slide))))


def latest_reviews(slides: Iterable[Path]) -> dict[Path, Review]:
    return {slide: _review(row) for slide, row in by_content.latest("reviews", slides).items()}


def _review(row: sqlite3.Row) -> Review:
    values = {field.name: row[field.name] for field in fields(Review)}
    values["regions"] = [[(x, y) for x, y in region] for region in json.loads(row["regions"])]
    values["time"] = datetime.fromisoformat(row["time"])
    return Review(**values)
