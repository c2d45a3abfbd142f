"""The SQLite database of what cannot be computed again: reviews, regions and settings."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from tpmil.errors import TPMILError, check_version
from tpmil.files import data_dir
from tpmil.store.region_migration import migrate_regions

FORMAT_VERSION = 3
# Version 1 had the first table alone, and kept the rest in settings.json.
# Version 2 had no annotations, and no blind reviews.
_OLD_SETTINGS = "settings.json"
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS reviews (
        id INTEGER PRIMARY KEY, content TEXT, bytes INTEGER,
        slide_id TEXT, case_id TEXT, verdict TEXT, label TEXT, note TEXT, regions TEXT,
        reviewer TEXT, time TEXT, model TEXT, model_key TEXT, prediction TEXT
    )""",
    "CREATE INDEX IF NOT EXISTS by_content ON reviews (content)",
    """CREATE TABLE IF NOT EXISTS corrections (
        content TEXT PRIMARY KEY, bytes INTEGER, mpp REAL, keep_ink INTEGER
    )""",
    "CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT)",
    "CREATE TABLE IF NOT EXISTS queue (key TEXT PRIMARY KEY, task TEXT)",
    """CREATE TABLE IF NOT EXISTS annotations (
        content TEXT, bytes INTEGER, number INTEGER, name TEXT, author TEXT, time TEXT,
        deleted INTEGER DEFAULT 0, shape BLOB, PRIMARY KEY (content, number)
    )""",
    "ALTER TABLE reviews ADD COLUMN blind INTEGER NOT NULL DEFAULT 0",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_Values = Sequence[object] | Mapping[str, object]
_lock = threading.RLock()  # So that only one thread sets a damaged file aside.


def query(sql: str, *values: object) -> list[sqlite3.Row]:
    """Reading never writes, so it works on a full or read-only disk."""
    return _execute(sql, [values], writing=False)


def write(sql: str, *rows: _Values) -> list[sqlite3.Row]:
    """Run a statement once for each row of values, in one transaction."""
    return _execute(sql, rows, writing=True)


def damage_note() -> str:
    """Names the files that were found damaged and set aside, until the user moves them away."""
    with suppress(OSError):
        if found := sorted(data_dir().glob("*.damaged-*")):
            return (
                "Saved reviews, regions or settings were damaged and are not being used. They are "
                f"kept in {' and '.join(map(str, found))}. Restore a backup, or move that away."
            )
    return ""


def _execute(sql: str, rows: Sequence[_Values], writing: bool) -> list[sqlite3.Row]:
    path = data_dir() / "reviews.sqlite"
    with _lock:
        try:
            with _transaction(path, writing) as database:
                return [found for values in rows for found in database.execute(sql, values)]
        except (sqlite3.Error, OSError) as error:
            # Its subclasses are for a full disk, a lock and the like. It is itself for damage.
            if type(error) is sqlite3.DatabaseError and _set_aside(path):
                return _execute(sql, rows, writing)
            raise TPMILError(f"The database {path} cannot be read or saved: {error}.") from error


@contextmanager
def _transaction(path: Path, writing: bool) -> Iterator[sqlite3.Connection]:
    """A reader of an earlier version gets a migrated copy in memory."""
    if writing:
        path.parent.mkdir(parents=True, exist_ok=True)
    on_disk = writing or os.path.exists(path)  # noqa: PTH110 (pathlib's raises if it may not look)
    with closing(sqlite3.connect(path if on_disk else ":memory:", timeout=30)) as database:
        database.row_factory = sqlite3.Row
        database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        check_version(str(path), version, FORMAT_VERSION)
        # SQLite itself fills a last page that is cut short with zeros.
        if on_disk and path.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]:
            raise sqlite3.DatabaseError("the file is cut short")
        if writing:
            with database:
                if version < FORMAT_VERSION:
                    _migrate(database, version)
                yield database
            _retire_settings()
        elif version < FORMAT_VERSION:
            with closing(sqlite3.connect(":memory:")) as copy:
                database.backup(copy)
                copy.row_factory = sqlite3.Row
                _migrate(copy, version)
                yield copy
        else:
            yield database


def _migrate(database: sqlite3.Connection, version: int) -> None:
    for statement in _SCHEMA:
        database.execute(statement)
    migrate_regions(database)
    if version < 2:
        _migrate_settings(database)


def _migrate_settings(database: sqlite3.Connection) -> None:
    path = data_dir() / _OLD_SETTINGS
    try:
        settings = json.loads(path.read_bytes())
    except OSError:
        return
    except ValueError:
        _set_aside(path)
        return
    by_size = settings.pop("scales", {})
    scales = [(c, int(size), mpp) for size, each in by_size.items() for c, mpp in each.items()]
    database.executemany("INSERT INTO corrections VALUES (?, ?, ?, 0)", scales)
    others = [(name, json.dumps(value)) for name, value in settings.items()]
    database.executemany("INSERT INTO settings VALUES (?, ?)", others)


def _retire_settings() -> None:
    """Once they are in the database, or losing that would bring their stale scales back."""
    with suppress(OSError):
        (data_dir() / _OLD_SETTINGS).rename(data_dir() / "settings-1.json")


def _set_aside(path: Path) -> bool:
    with suppress(OSError):
        path.rename(path.with_stem(f"{path.stem}.damaged-{datetime.now():%Y%m%d-%H%M%S}"))
        return True
    return False
