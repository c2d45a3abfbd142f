"""Finding the table in a file that a person saved from a spreadsheet."""

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path, PureWindowsPath

import openpyxl
import pandas as pd
from openpyxl.cell.cell import ERROR_CODES

from tpmil.errors import TPMILError
from tpmil.features.files import FEATURE_SUFFIXES
from tpmil.limits import check_size
from tpmil.names import name_key
from tpmil.phrases import listed
from tpmil.slides.finding import SLIDE_SUFFIXES, slide_id
from tpmil.tables import unguarded

MAX_BYTES = 100 * 10**6
MAX_CELLS = 10_000_000
_WORKBOOKS = ".xlsx", ".xlsm"
_HEADER_WITHIN = 30  # rows
# "'--" is how the GDC portal writes a missing value, and Excel a failed formula as "#N/A" or so.
_EMPTY = {"'--", "--", *ERROR_CODES}
# "None", "null", "unknown" and "-" are left out, because each is a class in some studies.
_MISSING_WORDS = {
    *("", "na", "n/a", "n.a.", "nan", "?", "."),
    *("missing", "not available", "not applicable", "not reported"),
}
# Text pasted from the web brings characters of no width, and old databases pad with NUL.
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"))

Rows = dict[int, list[str]]
"""By the number that a spreadsheet shows."""

# It warns that saving would lose drop-down lists and the like. We never save.
warnings.filterwarnings("ignore", module="openpyxl")


def column_key(name: str) -> str:
    """What `Slide ID`, `slide_id` and `SLIDE-ID` have in common."""
    return re.sub(r"[\W_]", "", name.casefold())


def is_missing(text: str) -> bool:
    """Whether a value is how R, pandas, SQL, TCGA or a person writes that there is none.

    It is not meant for IDs, since a slide or a patient may well be called NA.
    """
    return text in _EMPTY or text == "NULL" or name_key(text).strip("<>[]") in _MISSING_WORDS


def without_extension(name: str) -> str:
    """A slide's ID, from its ID or its file's name. Dots within an ID stay."""
    if name.lower().endswith((*SLIDE_SUFFIXES, *FEATURE_SUFFIXES)):
        return slide_id(Path(PureWindowsPath(name).name))
    return name


def read_cells(path: Path, rank: Callable[[set[str]], int], wanted: str) -> pd.DataFrame:
    """The text below the header, indexed by row number.

    `rank` says how well a row's column keys would do as the header, and 0 if not at all. `wanted`
    describes that row, for the error when there is none.
    """
    if not path.is_file():
        raise TPMILError(f"There is no file at {path}.")
    check_size(path, MAX_BYTES, "sheet")
    try:
        readings = list(_readings(path))
    except TPMILError:
        raise
    except Exception as error:  # openpyxl raises errors of every type on a damaged workbook.
        raise TPMILError(
            f"{path.name} cannot be read as a sheet. Save it as “CSV UTF-8” or as .xlsx."
        ) from error
    headers = [
        (rank({column_key(cell) for cell in row}), tab, rows, number)
        for tab, rows in readings
        for number, row in islice(rows.items(), _HEADER_WITHIN)
    ]
    best = max((header[0] for header in headers), default=0)
    if not best:
        raise TPMILError(f"{path.name} has no header row with {wanted}.")
    found = [header[1:] for header in headers if header[0] == best]
    if len(tabs := dict.fromkeys(tab for tab, _, _ in found)) > 1:
        raise TPMILError(
            f"{path.name} has a table with {wanted} on each of the tabs {listed(tabs)}. "
            "Save the one that counts as a file of its own."
        )
    # A title may hold a column's name too, but never as many cells as the header.
    _, rows, number = max(found, key=lambda header: sum(map(bool, header[1][header[2]])))
    return _table(path, rows, number)


def _readings(path: Path) -> Iterator[tuple[str, Rows]]:
    """Each tab of a workbook by name, or a text file as each usual separator would split it."""
    if path.suffix.lower() in _WORKBOOKS:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for tab in book.worksheets:
                tab.reset_dimensions()  # Some programs record a size that leaves cells out.
                yield tab.title, _filled(path, tab.values)
        return
    for separator in ",;\t":
        with path.open(encoding="utf-8-sig") as file:
            rows = csv.reader(file, delimiter=separator, skipinitialspace=True)
            yield "", _filled(path, rows, separator)


def _filled(path: Path, rows: Iterable[Sequence[object]], separator: str = "") -> Rows:
    """The rows that are not empty, as tidy text."""
    kept, width = {}, 0
    for number, row in enumerate(rows, 1):
        if any(cell not in (None, "") for cell in row):
            kept[number], width = row, max(width, len(row))
            if len(kept) * width > MAX_CELLS:
                raise TPMILError(
                    f"{path.name} has more than {MAX_CELLS:,} cells, which is the limit for a "
                    "sheet. Keep only the columns that are needed."
                )
    return {number: [_tidy(cell, separator) for cell in row] for number, row in kept.items()}


def _tidy(cell: object, separator: str) -> str:
    if isinstance(cell, float) and cell.is_integer():  # Excel shows 12.0 as 12.
        cell = int(cell)
    text = "" if cell is None else str(cell).translate(_INVISIBLE).strip()
    # A cell that has swallowed whole rows keeps its line breaks, which show that a quote is open.
    if "\n" in text and not (separator and separator in text.partition("\n")[2]):
        text = " ".join(text.replace("_x000D_", "").split())  # Excel's carriage return.
    return "" if text in _EMPTY else unguarded(text) if separator else text


def _table(path: Path, rows: Rows, start: int) -> pd.DataFrame:
    header, body = rows[start], {}
    # A workbook's rows end at their last cell, so a remark beside the table lies past the header.
    is_text = path.suffix.lower() not in _WORKBOOKS
    for number, row in rows.items():
        if number <= start:
            continue
        if is_text and any(row[len(header) :]):
            raise TPMILError(
                f"Row {number} of {path.name} has more cells than the header. "
                "Put quotes around any value that holds the separator."
            )
        if any(row) and row != header:
            body[number] = (row + [""] * len(header))[: len(header)]
    return pd.DataFrame(list(body.values()), index=list(body), columns=header, dtype=str)
