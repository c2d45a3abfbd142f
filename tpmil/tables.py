"""CSV files that are safe to open in a spreadsheet, and that read back as they were written."""

import codecs
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from tpmil.files import write_file

# Names stay text even where they look like numbers, as "007" and "1e5" do.
_TEXT_COLUMNS = (
    *("slide_id", "case_id", "label", "prediction", "not_ruled_out"),
    *("prototype", "status", "message", "site", "group", "checksum", "left_out"),
)

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
# A plain negative number is harmless, and is left as it is for the scripts that read it.
_FORMULA = re.compile(r"(?!-[\d.]+\Z)'*[=+\-@\t\r]")


def probability_columns(classes: Iterable[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def table_bytes(frame: pd.DataFrame) -> bytes:
    """A table as CSV, with an apostrophe before any text that would pass for a formula."""
    guarded = _map_text(frame, lambda text: f"'{text}" if _FORMULA.match(text) else text)
    return guarded.to_csv(index=False, lineterminator="\n").encode()


def download_bytes(frame: pd.DataFrame) -> bytes:
    """With a byte-order mark, without which Excel garbles accents. pandas passes over it."""
    return codecs.BOM_UTF8 + table_bytes(frame)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    write_file(table_bytes(frame), path)


def read_table(path: Path) -> pd.DataFrame:
    """Read what `write_table` wrote. An empty cell is "" among names and NaN among numbers."""
    frame = pd.read_csv(
        path,
        converters=dict.fromkeys(_TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
    )
    names = frame.columns.intersection(_TEXT_COLUMNS)
    frame[names] = frame[names].astype(object).fillna("").astype(str)
    return _map_text(frame, unguarded)


def unguarded(text: str) -> str:
    """A cell without the apostrophe that `table_bytes` puts before what looks like a formula."""
    return text[1:] if text[:1] == "'" and _FORMULA.match(text[1:]) else text


def _map_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    def cell(value: object) -> object:
        return change(value) if isinstance(value, str) else value

    frame = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(cell)
    return frame.rename(columns=cell)
