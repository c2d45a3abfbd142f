"""Finding the table in a file that a person saved from a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile

import pandas as pd

from tpmil.errors import TPMILError
from tpmil.features.files import FEATURE_SUFFIXES
from tpmil.slides.finding import SLIDE_SUFFIXES, slide_id

MAX_BYTES = 200_000_000
_HEADER_WITHIN = 30  # rows
# "'--" is how the GDC portal writes a missing value, and "#N/A" is a failed look-up in Excel.
_MISSING = {"'--", "--", "#N/A"}

Rows = list[list[str]]


def column_key(name: str) -> str:
    """What `Slide ID`, `slide_id` and `SLIDE-ID` have in common."""
    return re.sub(r"[\W_]", "", name.casefold())


def without_extension(name: str) -> str:
    """A slide's ID, from its ID or its file's name. Dots within an ID stay."""
    if name.lower().endswith((*SLIDE_SUFFIXES, *FEATURE_SUFFIXES)):
        return slide_id(Path(PureWindowsPath(name).name))
    return name


def read_cells(path: Path, is_header: Callable[[set[str]], bool], wanted: str) -> pd.DataFrame:
    """The text below the first row whose column keys satisfy `is_header`, indexed by row number.

    `wanted` describes that row, for the error when there is none.
    """
    if not path.is_file():
        raise TPMILError(f"There is no file at {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise TPMILError(f"{path.name} is over {MAX_BYTES // 10**6} MB, too large for a sheet.")
    try:
        found = [
            (sum(map(bool, row)), rows, number)
            for rows in _readings(path)
            for number, row in enumerate(rows[:_HEADER_WITHIN])
            if is_header({column_key(cell) for cell in row})
        ]
    except (ValueError, KeyError, BadZipFile, csv.Error) as error:
        raise TPMILError(
            f"{path.name} cannot be read as a sheet. Save it as “CSV UTF-8” or as .xlsx."
        ) from error
    if not found:
        raise TPMILError(f"{path.name} has no header row with {wanted}.")
    # A title may hold a column's name too, but never as many cells as the header.
    _, rows, number = max(found, key=lambda candidate: candidate[0])
    return _table(path, rows, number)


def _readings(path: Path) -> Iterator[Rows]:
    """Each tab of a workbook, or a text file as each usual separator would split it."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        tabs = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
        for tab in tabs.values():
            yield [[_tidy(cell) for cell in row] for row in tab.fillna("").to_numpy()]
        return
    text = path.read_text(encoding="utf-8-sig")
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        yield [[_tidy(cell) for cell in row] for row in reader]


def _tidy(cell: str) -> str:
    text = cell.strip()
    return "" if text in _MISSING else text


def _table(path: Path, rows: Rows, start: int) -> pd.DataFrame:
    header, body = rows[start], {}
    for number, row in enumerate(rows[start + 1 :], start + 2):
        if any(row[len(header) :]):
            raise TPMILError(
                f"Row {number} of {path.name} has more cells than the header. "
                "Put quotes around any value that holds the separator."
            )
        if any(row) and row != header:
            body[number] = (row + [""] * len(header))[: len(header)]
    return pd.DataFrame(list(body.values()), index=list(body), columns=header, dtype=str)
