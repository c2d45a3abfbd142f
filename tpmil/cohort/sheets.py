"""Label sheets: which slide belongs to which patient and class."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from tpmil.cohort.spreadsheet import column_key, is_missing, read_cells, without_extension
from tpmil.errors import TPMILError
from tpmil.names import barcode_patient, match_names, name_key, without_decimals
from tpmil.phrases import counted, listed

# Column keys, the likeliest first.
SLIDE_COLUMNS = "slideid", "filename", "slide", "slidename", "imageid", "wsi"
_CASE_COLUMNS = "caseid", "patientid", "patient", "case", "casesubmitterid", "subjectid"
_LABEL_COLUMNS = "label", "class", "diagnosis", "subtype"
_SAMPLE_COLUMNS = "sampletype", "tissuetype"

_MAYBE_MISSING = {"null", "unknown", "-"}


@dataclass(frozen=True)
class Sheet:
    """`rows` has a row of text for each labelled slide: slide_id, case_id and label. There, a
    slide whose patient is not known counts as a patient of its own.

    `patients` has the patient of every slide whose patient is known, with or without a label.
    `notes` are sentences for the user on whatever was left out or assumed.
    """

    rows: pd.DataFrame
    patients: dict[str, str]
    notes: tuple[str, ...] = ()

    def matched_to(self, slide_ids: Iterable[str]) -> "Sheet":
        """The sheet with its IDs spelt like these, wherever only one of them can be meant."""
        own = list(dict.fromkeys([*self.rows.slide_id, *self.patients]))
        slide_ids = list(slide_ids)
        spelling = dict(zip(own, match_names(own, slide_ids), strict=True))
        meant = set(spelling.values())
        vague = [name for name in slide_ids if name not in meant and name.split("/")[-1] in meant]
        note = f"Some slides share an ID, so the sheet must call them {listed(vague, 4)}."
        return Sheet(
            self.rows.assign(slide_id=self.rows.slide_id.map(spelling)),
            {spelling[slide]: patient for slide, patient in self.patients.items()},
            (*self.notes, *spelling_notes(spelling, "the files"), *([note] if vague else [])),
        )


def spelling_notes(spelling: dict[str, str], speller: str) -> list[str]:
    """Name the IDs that were taken for others, unless the two look the same."""
    respelt = [
        f"{a} as {b}" for a, b in spelling.items() if normalize("NFC", a) != normalize("NFC", b)
    ]
    count = counted(len(respelt), "ID")
    note = f"Matched {count} that {speller} spell differently: {listed(respelt, 3)}."
    return [note] if respelt else []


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
        rows = _with_patients(_filled_in(rows, "slide_id", notes))
        known = rows[rows.case_id != ""]
        rows = _filled_in(rows.assign(label=_without_missing(rows.label, notes)), "label", notes)
        rows = rows.assign(case_id=_patient_or_slide(rows, notes), label=_plainest(rows.label))
        rows = _without_normal_samples(_without_repeats(rows, "case_id", "label"), notes)
        _without_repeats(known, "case_id")
    except TPMILError as error:
        raise TPMILError(f"{path.name}: {error}") from error
    notes += [
        f"“{label}” is read as a class. If it stands for a missing label, empty those cells."
        for label in rows.label.unique()
        if label.casefold() in _MAYBE_MISSING
    ]
    notes += [
        f"“{patient}” is read as one patient with {count} slides. If it stands for a missing "
        "patient, empty those cells."
        for patient, count in Counter(rows.case_id).items()
        if count > 1 and is_missing(patient)
    ]
    patients = dict(zip(known.slide_id, known.case_id, strict=True))
    rows = rows[["slide_id", "case_id", "label"]].reset_index(drop=True)
    return Sheet(rows, patients, tuple(notes))


def read_columns(path: Path) -> pd.DataFrame:
    """A sheet's columns other than the slide's, as text by slide ID. A missing value is ""."""
    table = read_cells(path, lambda keys: bool(keys & set(SLIDE_COLUMNS)), "a slide_id column")
    table.index = pd.Index(column(table, SLIDE_COLUMNS).map(without_extension))
    table = table.loc[~table.index.duplicated(), ~table.columns.duplicated()]
    table = table[[name for name in table if name and column_key(name) not in SLIDE_COLUMNS]]
    return table.map(lambda text: "" if is_missing(text) else text)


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
            f"there is no column “{name or 'label'}”. Choose the label column from: "
            f"{listed(filter(None, table.columns), 12)}."
        )
    return column(table, keys)


def _without_missing(labels: pd.Series, notes: list[str]) -> pd.Series:
    """The labels, with NA and the like emptied."""
    words = [label for label in labels.unique() if label and is_missing(label)]
    if words:
        notes.append(f"Read {listed(f'“{word}”' for word in words)} as a missing label.")
    return labels.mask(labels.isin(words), "")


def _filled_in(rows: pd.DataFrame, name: str, notes: list[str]) -> pd.DataFrame:
    """The rows that have something in this column."""
    empty = rows[name] == ""
    if empty.any():
        notes.append(
            f"Left out {counted(empty.sum(), 'row')} with no {name.removesuffix('_id')}: "
            f"row {listed(rows.index[empty])}."
        )
    return rows[~empty]


def _with_patients(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill an empty case_id in from another row of the slide, or else from a TCGA barcode."""
    if rows.empty:
        raise TPMILError("no row has a slide.")
    # A quote that is never closed swallows the rows below it.
    for number in rows.index[(rows.slide_id + rows.case_id + rows.label).str.contains("\n")]:
        raise TPMILError(f"row {number} has a line break within a cell. Is a quote left open?")
    given = rows.case_id.mask(rows.case_id == "")
    cases = given.fillna(given.groupby(rows.slide_id).transform("first"))
    cases = cases.fillna(rows.slide_id.map(barcode_patient)).fillna("")
    return rows.assign(case_id=_plainest(cases))


def _patient_or_slide(rows: pd.DataFrame, notes: list[str]) -> pd.Series:
    alone = rows.slide_id[rows.case_id == ""]
    if 0 < len(alone) == len(rows):
        notes.append(
            "The sheet names no patients, so the cohort is split by slide. If a patient has "
            "several slides, results will look better than they are: add a case_id column."
        )
    elif len(alone):
        notes.append(
            f"No patient is given for {counted(len(alone), 'slide')}, so each counts as a "
            f"patient of its own: {listed(alone)}."
        )
    return _one_spelling(rows.case_id.mask(rows.case_id == "", rows.slide_id))


def _plainest(names: pd.Series) -> pd.Series:
    """One spelling for each name. Of 1 and 1.0, or of LUAD and LUAD., it is the shorter."""
    names = _one_spelling(names)
    keys = {name: name_key(without_decimals(name)).rstrip(".") or name for name in set(names)}
    longest_first = sorted(keys, key=lambda name: (len(name), name), reverse=True)
    shortest = {keys[name]: name for name in longest_first}
    return names.map(lambda name: shortest[keys[name]]).astype(str)


def _one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in case, spacing or letter width, all in their commonest spelling."""
    names = names.map(lambda name: " ".join(normalize("NFC", name).split()))
    counts = Counter(names)
    spelling: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        spelling.setdefault(name_key(name), name)
    return names.map(lambda name: spelling[name_key(name)]).astype(str)


def _without_repeats(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """One row for each slide, provided that its rows agree in these columns."""
    rows = rows.drop_duplicates(["slide_id", *columns])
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
            "and make that the normal class."
        )
    return rows[~mislabelled]
