"""Reviews, in SQLite. Rows are only ever added, so two tabs cannot undo each other's work."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, fields
from datetime import datetime
from pathlib import Path

import pandas as pd

from tpmil.analysis.review import Review
from tpmil.errors import TPMILError, check_version
from tpmil.files import data_dir
from tpmil.slides.finding import content_key

FORMAT_VERSION = 1
_COLUMNS = [field.name for field in fields(Review)]
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS reviews (
        id INTEGER PRIMARY KEY, content TEXT, bytes INTEGER,
        slide_id TEXT, case_id TEXT, verdict TEXT, label TEXT, note TEXT, regions TEXT,
        reviewer TEXT, time TEXT, model TEXT, model_key TEXT, prediction TEXT
    );
    CREATE INDEX IF NOT EXISTS by_content ON reviews (content);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""


def save_review(slide: Path, review: Review) -> None:
    """File the review under the slide's content, so that it follows a moved or renamed file."""
    row = asdict(review) | {"regions": json.dumps(review.regions), "time": review.time.isoformat()}
    row |= {"content": content_key(slide), "bytes": slide.stat().st_size}
    with _database(writing=True) as database:
        places = ", ".join(f":{name}" for name in row)
        database.execute(f"INSERT INTO reviews ({', '.join(row)}) VALUES ({places})", row)


def reviews_of(slide: Path) -> list[Review]:
    """Newest first."""
    query = f"SELECT {', '.join(_COLUMNS)} FROM reviews WHERE content = ? ORDER BY id DESC"
    with _database() as database:
        return [_review(row) for row in database.execute(query, [content_key(slide)])]


def latest_reviews(slides: Iterable[Path]) -> dict[Path, Review]:
    """The newest review of each slide that has one. Only files of a reviewed size are read."""
    with _database() as database:
        rows = database.execute("SELECT * FROM reviews ORDER BY id").fetchall()
    sizes, latest = {row["bytes"] for row in rows}, {row["content"]: row for row in rows}
    contents = {path: content_key(path) for path in slides if path.stat().st_size in sizes}
    return {path: _review(latest[key]) for path, key in contents.items() if key in latest}


def review_sheet(reviews: dict[str, Review]) -> pd.DataFrame:
    """A label sheet for `tpmil train`, from reviews by slide ID. Unsure slides have no label."""
    columns = "case_id", "label", "verdict", "prediction", "model", "reviewer", "note"
    table = pd.DataFrame(
        [
            [slide_id, *(getattr(review, name) for name in columns), review.time.isoformat()]
            for slide_id, review in reviews.items()
        ],
        columns=["slide_id", *columns, "time"],
    )
    return table if table.case_id.any() else table.drop(columns="case_id")


def _review(row: sqlite3.Row) -> Review:
    values = {name: row[name] for name in _COLUMNS}
    values["regions"] = [[(x, y) for x, y in region] for region in json.loads(row["regions"])]
    values["time"] = datetime.fromisoformat(row["time"])
    return Review(**values)


@contextmanager
def _database(writing: bool = False) -> Iterator[sqlite3.Connection]:
    path = data_dir() / "reviews.sqlite"
    if writing:
        path.parent.mkdir(parents=True, exist_ok=True)
    # Finding that there are no reviews must not need room on the disk.
    place = path if writing or (path.exists() and path.stat().st_size) else ":memory:"
    try:
        with closing(sqlite3.connect(place, timeout=30)) as database, database:
            database.row_factory = sqlite3.Row
            (version,) = database.execute("PRAGMA user_version").fetchone()
            check_version(str(path), version, FORMAT_VERSION)
            if not version:
                database.executescript(_SCHEMA)
            yield database
    except sqlite3.Error as error:
        raise TPMILError(f"The reviews in {path} cannot be read or saved: {error}.") from error
