"""Label sheets: which slide belongs to which patient and class."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from tpmil.errors import TPMILError
from tpmil.model.run import barcode_patient
from tpmil.training.cells import column_key, read_cells, without_extension
from tpmil.training.wording import counted, listed

# Column keys, the likeliest first.
SLIDE_COLUMNS = "slideid", "filename", "slide", "slidename", "imageid", "wsi"
_CASE_COLUMNS = "caseid", "patientid", "patient", "case", "casesubmitterid", "subjectid"
_LABEL_COLUMNS = "label", "class", "diagnosis", "subtype"
_SAMPLE_COLUMNS = "sampletype", "tissuetype"

_LOOKS_MISSING = {"na", "n/a", "nan", "null", "unknown", "?", "-"}


@dataclass(frozen=True)
class Sheet:
    """`rows` has one row of text per slide: slide_id, case_id and label.

    `notes` are sentences for the user on whatever was left out or assumed.
    """

    rows: pd.DataFrame
    notes: tuple[str, ...] = ()


def spelt_like(ids: Iterable[str], files: Iterable[str]) -> list[str]:
    """A sheet's IDs as the files spell them: macOS writes an accent as two characters."""
    on_disk = {normalize("NFC", name): name for name in files}
    return [on_disk.get(normalize("NFC", name), name) for name in ids]


def read_sheet(path: Path, label_column: str | None = None) -> Sheet:
    """Read a CSV, TSV or Excel sheet. Without `label_column`, the usual names are tried."""
    label_keys = (column_key(label_column),) if label_column else _LABEL_COLUMNS

    def rank(keys: set[str]) -> int:
        """A table without labels is taken for want of a better, so that its columns are named."""
        return 0 if keys.isdisjoint(SLIDE_COLUMNS) else 1 if keys.isdisjoint(label_keys) else 2

    table = read_cells(path, rank, "a slide_id column")
    notes: list[str] = []
    try:
        rows = pd.DataFrame(
            {
                "slide_id": column(table, SLIDE_COLUMNS).map(without_extension),
                "case_id": column(table, _CASE_COLUMNS),
                "label": _labels(table, label_column, label_keys),
                "sample": column(table, _SAMPLE_COLUMNS),
            },
            dtype=str,
        )
        rows = _complete(rows, notes)
        rows = rows.assign(case_id=_patients(rows, notes), label=_one_spelling(rows.label))
        rows = _without_normal_samples(_without_repeats(rows), notes)
    except TPMILError as error:
        raise TPMILError(f"{path.name}: {error}") from error
    notes += [
        f"“{label}” is read as a class. If it stands for a missing label, empty those cells."
        for label in rows.label.unique()
        if label.casefold() in _LOOKS_MISSING
    ]
    return Sheet(rows[["slide_id", "case_id", "label"]].reset_index(drop=True), tuple(notes))


def column(table: pd.DataFrame, keys: tuple[str, ...]) -> pd.Series:
    """The column with the first of these keys that the table has, or else empty cells."""
    for key in keys:
        matches = table.loc[:, [column_key(name) == key for name in table.columns]]
        if matches.nunique(axis=1).gt(1).any():
            raise TPMILError(f"the columns {listed(matches.columns)} disagree. Keep one of them.")
        if len(matches.columns):
            return matches.iloc[:, 0]
    return pd.Series("", index=table.index, dtype=str)


def _labels(table: pd.DataFrame, name: str | None, keys: tuple[str, ...]) -> pd.Series:
    if name and list(table.columns).count(name) == 1:
        return table[name]
    if not set(keys) & set(map(column_key, table.columns)):
        raise TPMILError(
            f"there is no column “{name or 'label'}”. With --label-column, choose from: "
            f"{listed(filter(None, table.columns), 12)}."
        )
    return column(table, keys)


def _complete(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    for name, what in ("slide_id", "slide"), ("label", "label"):
        empty = rows[name] == ""
        if empty.any():
            notes.append(
                f"Left out {counted(empty.sum(), 'row')} with no {what}: "
                f"row {listed(rows.index[empty])}."
            )
        rows = rows[~empty]
    if rows.empty:
        raise TPMILError("no row has both a slide and a label.")
    # A quote that is never closed swallows the rows below it.
    for number in rows.index[(rows.slide_id + rows.case_id + rows.label).str.contains("\n")]:
        raise TPMILError(f"row {number} has a line break within a cell. Is a quote left open?")
    return rows


def _patients(rows: pd.DataFrame, notes: list[str]) -> pd.Series:
    """The sheet's patient, or else the barcode's, or else the slide as a patient of its own."""
    given = rows.case_id.mask(rows.case_id == "")
    cases = given.fillna(given.groupby(rows.slide_id).transform("first"))
    cases = cases.fillna(rows.slide_id.map(barcode_patient))
    if cases.isna().all():
        notes.append(
            "The sheet names no patients, so the cohort is split by slide. If a patient has "
            "several slides, results will look better than they are: add a case_id column."
        )
    elif cases.isna().any():
        alone = rows.slide_id[cases.isna()]
        notes.append(
            f"No patient is given for {counted(len(alone), 'slide')}, so each counts as a "
            f"patient of its own: {listed(alone)}."
        )
    return _one_spelling(cases.fillna(rows.slide_id))


def _one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in case, spacing or letter width, all in their commonest spelling."""
    names = names.map(lambda name: " ".join(normalize("NFC", name).split()))
    counts = Counter(names)
    spelling: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        spelling.setdefault(_plain(name), name)
    return names.map(lambda name: spelling[_plain(name)])


def _plain(name: str) -> str:
    return normalize("NFKC", name).casefold()


def _without_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.drop_duplicates(["slide_id", "case_id", "label"])
    conflicts = [
        f"{slide} in rows "
        + " and ".join(f"{row.Index} ({row.case_id}, {row.label})" for row in repeats.itertuples())
        for slide, repeats in rows[rows.slide_id.duplicated(keep=False)].groupby("slide_id")
    ]
    if conflicts:
        raise TPMILError(f"repeated slides disagree: {listed(conflicts)}. Keep one row for each.")
    return rows


def _without_normal_samples(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leave out normal tissue that only carries the diagnosis of its patient's tumour."""
    # In a TCGA barcode, sample codes 10 to 19 are normal tissue.
    normal = rows.slide_id.str.match(r"TCGA-\w\w-\w{4}-1\d", case=False)
    normal |= rows["sample"].str.contains(r"\bnormal", case=False)
    called_normal = rows.label.str.contains(r"\bnormal|benign", case=False)
    mislabelled = normal & ~called_normal & rows.label.isin(rows.label[~normal])
    if mislabelled.any():
        notes.append(
            f"Left out {counted(mislabelled.sum(), 'slide')} of normal tissue labelled as tumour: "
            f"{listed(rows.slide_id[mislabelled], 3)}. To train on them, label them “normal” "
            "and pass --normal-class normal."
        )
    return rows[~mislabelled]
