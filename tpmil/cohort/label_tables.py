"""The columns that matter in a table of slides or of patients, by their usual names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from tpmil.cohort.classes import MOST_CLASSES, label_key
from tpmil.cohort.spreadsheet import column_key, is_missing, read_cells, without_extension
from tpmil.errors import BadOption, TPMILError
from tpmil.names import barcode_patient, loose_key, name_key
from tpmil.phrases import counted, listed

SITE = "site"
# Column keys, the likeliest first.
SLIDE_COLUMNS = "slideid", "filename", "slide", "slidename", "imageid", "wsi"
_CASE_COLUMNS = (
    *("caseid", "patientid", "patient", "case", "casesubmitterid", "subjectid"),
    *("casessubmitterid", "bcrpatientbarcode", "patientno", "patientnumber", "participantid"),
    # These identify a patient outside the study, so a pseudonym above is taken in preference.
    *("mrn", "medicalrecordnumber", "caseno", "casenumber"),
)
_LABEL_COLUMNS = "label", "class", "diagnosis", "subtype"
_SAMPLE_COLUMNS = "sampletype", "tissuetype"
# Beside a column of hospitals, one called "site" is likely to be the anatomical site.
_SITE_COLUMNS = "hospital", "centre", "center", "institution", "tissuesourcesite", "siteid", SITE
_ANATOMY = re.compile(
    r"\b(left|right|upper|lower|lobe|primary|metasta\w+|lymph|nodes?|brain|head|neck|oral|tongue|"
    r"thyroid|lung|bronchus|breast|o?esophagus|stomach|colon|ca?ecum|sigmoid|rectum|liver|pancreas|"
    r"kidney|bladder|prostate|ovary|uterus|cervix|skin|bone|trunk|arm|leg)\b",
    re.IGNORECASE,
)
_INSTITUTION = re.compile(r"hospital|clinic|cent(re|er)|institut|universit|\bunit\b", re.IGNORECASE)


@dataclass(frozen=True)
class LabelTable:
    """`rows` has slide_id, case_id, label, sample, site and group, by row number.

    A column that the file lacks is empty.
    """

    name: str
    rows: pd.DataFrame


@dataclass(frozen=True)
class Columns:
    """The `labels` could hold classes, and the `usual` one is read by default.

    `site` is the `group_by` that holds hospitals out, in a sheet that may also have organs' sites.
    """

    labels: list[str]
    usual: str | None
    site: str


def read_label_tables(
    paths: Sequence[Path], label_column: str | None, group_by: str | None
) -> tuple[LabelTable | None, LabelTable | None]:
    """The table of slides and the table of patients, of which one may be missing."""
    if not 1 <= len(paths) <= 2:
        raise BadOption("Labels are one sheet, or a table of patients and a table of slides.")
    label_keys = (column_key(label_column),) if label_column else _LABEL_COLUMNS
    files = [(path.name, _read(path, label_keys)) for path in paths]
    names, tables = " and ".join(name for name, _ in files), [table for _, table in files]
    by_slide = [_has(table, SLIDE_COLUMNS) for table in tables]
    if len(set(by_slide)) < len(tables):
        raise TPMILError(
            f"{names} both have a row for each {'slide' if by_slide[0] else 'patient'}. Of two "
            "tables, one has the patients and their labels, and the other each slide's patient."
        )
    _require(tables, label_keys, names, label_column or "label", "--label-column")
    if group_by and column_key(group_by) != SITE:
        _require(tables, (column_key(group_by),), names, group_by, "--group-by")
    found: dict[bool, LabelTable] = {}
    site = _site_key(tables, group_by)
    # The slides first, since their patients say which of the other's columns has the same IDs.
    for is_slides, (name, table) in sorted(zip(by_slide, files, strict=True), key=lambda x: -x[0]):
        try:
            cases = column(table, _CASE_COLUMNS) if is_slides else _patients(table, found.get(True))
            found[is_slides] = LabelTable(name, _rows(table, cases, label_column, group_by, site))
        except TPMILError as error:
            raise TPMILError(f"{name}: {error}") from error
    return found.get(True), found.get(False)


def label_columns(paths: Sequence[Path]) -> Columns:
    ids, names = {"", *SLIDE_COLUMNS, *_CASE_COLUMNS}, []
    tables = [_read(path, _LABEL_COLUMNS) for path in paths]
    for table in tables:
        for name, cells in table.items():
            values = [value for value in cells.unique() if not is_missing(value)]
            if column_key(name) in _LABEL_COLUMNS or (
                column_key(name) not in ids and 2 <= len(values) <= MOST_CLASSES
            ):
                names.append(name)
    usual = (name for key in _LABEL_COLUMNS for name in names if column_key(name) == key)
    return Columns(list(dict.fromkeys(names)), next(usual, None), _site_key(tables, None) or SITE)


def column(table: pd.DataFrame, keys: tuple[str, ...]) -> pd.Series:
    """The column with the first of these keys that the table has, or else empty cells."""
    for key in keys:
        matches = table.loc[:, [column_key(name) == key for name in table.columns]]
        if len(matches.columns) > 1 and matches.nunique(axis=1).gt(1).any():
            raise TPMILError(f"the columns {listed(matches.columns)} disagree. Keep one of them.")
        if len(matches.columns):
            return matches.iloc[:, 0]
    return pd.Series("", index=table.index, dtype=str)


def filled_in(
    rows: pd.DataFrame, name: str, notes: list[str], by_slide: bool = False
) -> pd.DataFrame:
    """The rows that have something in this column. The others are named by slide or by number."""
    empty, lack = rows[name] == "", name.removesuffix("_id").replace("case", "patient")
    if empty.any():
        count = counted(empty.sum(), "slide" if by_slide else "row")
        names = listed(rows.slide_id[empty]) if by_slide else f"row {listed(rows.index[empty])}"
        notes.append(f"Left out {count} with no {lack}: {names}.")
    return rows[~empty]


def plainest(names: pd.Series) -> pd.Series:
    """One spelling for each name. Of 1 and 1.0, or of LUAD and LUAD., it is the shorter."""
    names = one_spelling(names)
    keys = {name: label_key(name) for name in set(names)}
    longest_first = sorted(keys, key=lambda name: (len(name), name), reverse=True)
    shortest = {keys[name]: name for name in longest_first}
    return names.map(lambda name: shortest[keys[name]]).astype(str)


def one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in case, spacing or letter width, all in their commonest spelling."""
    names = names.map(lambda name: " ".join(normalize("NFC", name).split()))
    counts = Counter(names)
    spelling: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        spelling.setdefault(name_key(name), name)
    return names.map(lambda name: spelling[name_key(name)]).astype(str)


def _read(path: Path, label_keys: tuple[str, ...]) -> pd.DataFrame:
    def rank(keys: set[str]) -> int:
        """A table without labels is taken for want of a better, so that its columns are named."""
        level = 2 if keys & set(SLIDE_COLUMNS) else 1 if keys & set(_CASE_COLUMNS) else 0
        return level and level + 2 * bool(keys & set(label_keys))

    return read_cells(path, rank, "a slide_id column or a patient column")


def _site_key(tables: list[pd.DataFrame], group_by: str | None) -> str | None:
    """One column for both tables, or one table's hospitals would mix with the other's organs."""
    held_out = column_key(group_by or "")
    keys = sorted(_SITE_COLUMNS, key=lambda key: key != held_out)
    if any(_names_organs(table) for table in tables):
        keys.remove(SITE)
    return next((key for key in keys if any(_has(table, (key,)) for table in tables)), None)


def _names_organs(table: pd.DataFrame) -> bool:
    """To a pathologist, a column called "site" says where in the body the tissue is from."""
    cells = table.loc[:, [column_key(name) == SITE for name in table.columns]]
    sites = {site for site in cells.to_numpy().ravel() if not is_missing(site)}
    organs = [site for site in sites if _ANATOMY.search(site) and not _INSTITUTION.search(site)]
    return len(organs) > len(sites) / 2


def _rows(
    table: pd.DataFrame,
    cases: pd.Series,
    label_column: str | None,
    group_by: str | None,
    site: str | None,
) -> pd.DataFrame:
    def named(name: str) -> pd.Series:
        is_exact = list(table.columns).count(name) == 1
        return table[name] if is_exact else column(table, (column_key(name),))

    def known(values: pd.Series) -> pd.Series:
        return values.map(lambda text: "" if is_missing(text) else text)

    rows = {
        "slide_id": column(table, SLIDE_COLUMNS).map(without_extension),
        "case_id": cases,
        "label": named(label_column) if label_column else column(table, _LABEL_COLUMNS),
        "sample": column(table, _SAMPLE_COLUMNS),
        "site": known(column(table, (site,))) if site else "",
        "group": known(named(group_by)) if group_by else "",
    }
    frame = pd.DataFrame(rows, dtype=str)
    # A quote that is never closed swallows the rows below it.
    for number in frame.index[
        frame.drop(columns="sample").sum(axis=1).astype(str).str.contains("\n")
    ]:
        raise TPMILError(f"row {number} has a line break within a cell. Is a quote left open?")
    return frame


def _patients(table: pd.DataFrame, slides: LabelTable | None) -> pd.Series:
    """The GDC's clinical table has two IDs for a patient, and only one is in the slides' names."""
    wanted = set() if slides is None else set(map(loose_key, slides.rows.case_id)) - {""}

    def fit(names: pd.Series) -> tuple[int, int]:
        return names.map(loose_key).isin(wanted).sum(), names.map(barcode_patient).notna().sum()

    return max((column(table, (key,)) for key in _CASE_COLUMNS if _has(table, (key,))), key=fit)


def _has(table: pd.DataFrame, keys: tuple[str, ...]) -> bool:
    return not set(keys).isdisjoint(map(column_key, table.columns))


def _require(
    tables: list[pd.DataFrame], keys: tuple[str, ...], files: str, wanted: str, option: str
) -> None:
    if not any(_has(table, keys) for table in tables):
        names = dict.fromkeys(name for table in tables for name in table.columns if name)
        raise TPMILError(
            f"{files}: there is no column “{wanted}”. The columns are {listed(names, 12)}.",
            f"Name one of them with {option}.",
        )
