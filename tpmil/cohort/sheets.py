"""Label sheets: which slide belongs to which patient, class and site."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from tpmil.cohort.classes import ClassChoice, label_key, resolve_classes
from tpmil.cohort.label_tables import (
    SITE,
    SLIDE_COLUMNS,
    LabelTable,
    column,
    filled_in,
    one_spelling,
    plainest,
    read_label_tables,
)
from tpmil.cohort.patient_tables import joined, one_row_each, patient_in
from tpmil.cohort.spreadsheet import column_key, is_missing, read_cells, without_extension
from tpmil.errors import TPMILError
from tpmil.names import barcode_patient, barcode_site, match_names
from tpmil.phrases import counted, listed

NO_PATIENTS = (
    "The sheet names no patients, so the cohort is split by slide. If a patient has several "
    "slides, results will look better than they are: add a case_id column."
)

_MAYBE_MISSING = {"null", "unknown", "-"}
_COLUMNS = ["slide_id", "case_id", "label"]


@dataclass(frozen=True)
class Sheet:
    """`rows` has a row of text for each labelled slide: slide_id, case_id and label. There, a
    slide whose patient is not known counts as a patient of its own.

    `patients` has the patient of every slide whose patient is known, with or without a label.
    `notes` are sentences for the user on whatever was left out or assumed.

    By slide, `sites` and `groups` have its site and its value of `group_by` where they are known,
    and `left_out` has why it is not in `rows`: no_label, normal_tissue or other_class.
    `labels` has the sheet's labels that make up each class, if the user chose the classes.
    """

    rows: pd.DataFrame
    patients: dict[str, str]
    notes: tuple[str, ...] = ()
    sites: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)

    @property
    def classes(self) -> set[str]:
        return set(self.rows.label)

    def matched_to(self, slide_ids: Iterable[str]) -> "Sheet":
        """The sheet with its IDs spelt like these, wherever only one of them can be meant."""
        own = list(dict.fromkeys([*self.rows.slide_id, *self.patients, *self.left_out]))
        slide_ids = list(slide_ids)
        spelling = dict(zip(own, match_names(own, slide_ids), strict=True))
        meant = set(spelling.values())
        vague = [name for name in slide_ids if name not in meant and name.split("/")[-1] in meant]
        note = f"Some slides share an ID, so the sheet must call them {listed(vague, 4)}."

        def respelt(by_slide: dict[str, str]) -> dict[str, str]:
            return {spelling[slide]: value for slide, value in by_slide.items()}

        return Sheet(
            self.rows.assign(slide_id=self.rows.slide_id.map(spelling)),
            respelt(self.patients),
            (*self.notes, *spelling_notes(spelling, "the files"), *([note] if vague else [])),
            respelt(self.sites),
            respelt(self.groups),
            respelt(self.left_out),
            self.labels,
        )


@dataclass(frozen=True, kw_only=True)
class PatientSheet(Sheet):
    """Labels by patient alone. It has no rows until it is matched to slides named for them."""

    table: LabelTable
    joined_to: Callable[[LabelTable], Sheet]

    @property
    def classes(self) -> set[str]:
        return set(self.labels or self.table.rows.label) - {""}

    def matched_to(self, slide_ids: Iterable[str]) -> Sheet:
        names = list(slide_ids)
        cases = [barcode_patient(name) or name for name in names]
        rows = pd.DataFrame({"slide_id": names, "case_id": cases}, dtype=str)
        rows = rows[patient_in(self.table.rows, rows.case_id).notna()]
        if rows.empty:
            note = (
                f"{self.table.name} has no slide_id column, and no slide is named for one of its "
                f"patients ({listed(self.table.rows.case_id, 2)}) or has their TCGA barcode. Add "
                "that column, or give a second table with each slide's patient."
            )
            return Sheet(self.rows, {}, (note,))
        return self.joined_to(
            LabelTable("", rows.reindex(columns=self.table.rows.columns, fill_value=""))
        )


def spelling_notes(spelling: dict[str, str], speller: str) -> list[str]:
    """Name the IDs that were taken for others, unless the two look the same."""
    respelt = [
        f"{a} as {b}" for a, b in spelling.items() if normalize("NFC", a) != normalize("NFC", b)
    ]
    count = counted(len(respelt), "ID")
    note = f"Matched {count} that {speller} spell differently: {listed(respelt, 3)}."
    return [note] if respelt else []


def read_sheet(
    paths: Path | Sequence[Path],
    label_column: str | None = None,
    classes: ClassChoice | None = None,
    group_by: str | None = None,
) -> Sheet:
    """Read CSV, TSV or Excel tables: one of slides, one of patients, or one of each.

    Without `label_column`, the usual names are tried.
    """
    paths = [paths] if isinstance(paths, Path) else paths
    slides, patients = read_label_tables(paths, label_column, group_by)
    notes: list[str] = []
    slides, patients = (table and _without_missing(table, notes) for table in (slides, patients))
    labels = pd.concat(table.rows.label for table in (slides, patients) if table)
    chosen = resolve_classes(classes, set(plainest(labels)) - {""}) if classes else {}
    patients = patients and one_row_each(patients, notes)
    finish = partial(_sheet, patients=patients, classes=chosen, group_by=group_by, earlier=notes)
    if slides:
        return finish(slides)
    assert patients
    no_rows = pd.DataFrame(columns=_COLUMNS, dtype=str)
    return PatientSheet(no_rows, {}, labels=chosen, table=patients, joined_to=finish)


def read_columns(path: Path) -> pd.DataFrame:
    """A sheet's columns other than the slide's, as text by slide ID. A missing value is ""."""
    table = read_cells(path, lambda keys: bool(keys & set(SLIDE_COLUMNS)), "a slide_id column")
    table.index = pd.Index(column(table, SLIDE_COLUMNS).map(without_extension))
    table = table.loc[~table.index.duplicated(), ~table.columns.duplicated()]
    table = table[[name for name in table if name and column_key(name) not in SLIDE_COLUMNS]]
    return table.map(lambda text: "" if is_missing(text) else text)


def _sheet(
    slides: LabelTable,
    patients: LabelTable | None,
    classes: dict[str, list[str]],
    group_by: str | None,
    earlier: list[str],
) -> Sheet:
    notes = list(earlier)
    # The patient's diagnosis is then on every slide of theirs, whatever its tissue.
    by_patient = bool(patients and slides.rows.label.eq("").all())
    try:
        rows = _with_patients(filled_in(slides.rows, "slide_id", notes))
        every = rows = _with_sites(joined(rows, patients, notes) if patients else rows, group_by)
        known = rows[rows.case_id != ""]
        labelled = rows = filled_in(rows, "label", notes, by_slide=by_patient)
        rows = rows.assign(case_id=_patient_or_slide(rows, notes), label=plainest(rows.label))
        rows = _without_repeats(rows, "case_id", "label")
        rows = _without_normal_samples(rows, by_patient, notes)
        _without_repeats(known, "case_id")
    except TPMILError as error:
        raise TPMILError(f"{slides.name}: {error}") from error
    left_out = dict.fromkeys(set(every.slide_id) - set(labelled.slide_id), "no_label")
    left_out |= dict.fromkeys(set(labelled.slide_id) - set(rows.slide_id), "normal_tissue")
    if classes:
        class_of = {label_key(label): name for name, labels in classes.items() for label in labels}
        names = rows.label.map(label_key).map(class_of)
        if len(others := rows[names.isna()]):
            notes.append(
                f"Left out {counted(len(others), 'slide')} whose label was not chosen: "
                f"{listed(sorted(set(others.label)))}."
            )
        left_out |= dict.fromkeys(others.slide_id, "other_class")
        rows = rows.assign(label=names).dropna(subset="label")
    return Sheet(
        rows[_COLUMNS].reset_index(drop=True),
        _by_slide(known, "case_id"),
        (*notes, *_doubts(rows)),
        _by_slide(rows, "site"),
        _by_slide(rows, "group"),
        dict(sorted(left_out.items())),
        classes,
    )


def _by_slide(rows: pd.DataFrame, name: str) -> dict[str, str]:
    return {slide: value for slide, value in zip(rows.slide_id, rows[name], strict=True) if value}


def _doubts(rows: pd.DataFrame) -> list[str]:
    """Names that were taken at their word, but may stand for a missing value."""
    return [
        f"“{label}” is read as a class. If it stands for a missing label, empty those cells."
        for label in rows.label.unique()
        if label.casefold() in _MAYBE_MISSING
    ] + [
        f"“{patient}” is read as one patient with {count} slides. If it stands for a missing "
        "patient, empty those cells."
        for patient, count in Counter(rows.case_id).items()
        if count > 1 and is_missing(patient)
    ]


def _with_sites(rows: pd.DataFrame, group_by: str | None) -> pd.DataFrame:
    """An empty site or group is that of the patient's other slides. Barcodes stand in for sites."""
    if rows.site.eq("").all():
        sites = rows.slide_id.map(barcode_site).fillna(rows.case_id.map(barcode_site))
        rows = rows.assign(site=sites.fillna(""))
    if group_by and column_key(group_by) == SITE:
        rows = rows.assign(group=rows.site)
    owner = rows.case_id.mask(rows.case_id == "", rows.slide_id)
    for name in "site", "group":
        given = rows[name].mask(rows[name] == "")
        filled = given.fillna(given.groupby(owner).transform("first")).fillna("")
        rows = rows.assign(**{name: plainest(filled)})
    groups = rows.groupby("slide_id").group.nunique()
    if len(torn := groups.index[groups > 1]):
        raise TPMILError(f"the rows of {listed(torn)} disagree in “{group_by}”. Keep one for each.")
    return rows


def _without_missing(table: LabelTable, notes: list[str]) -> LabelTable:
    """The table, with NA and the like emptied among its labels."""
    labels = table.rows.label
    words = [label for label in labels.unique() if label and is_missing(label)]
    if words:
        notes.append(f"Read {listed(f'“{word}”' for word in words)} as a missing label.")
    return replace(table, rows=table.rows.assign(label=labels.mask(labels.isin(words), "")))


def _with_patients(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill an empty case_id in from another row of the slide, or else from a TCGA barcode."""
    if rows.empty:
        raise TPMILError("no row has a slide.")
    given = rows.case_id.mask(rows.case_id == "")
    cases = given.fillna(given.groupby(rows.slide_id).transform("first"))
    cases = cases.fillna(rows.slide_id.map(barcode_patient)).fillna("")
    return rows.assign(case_id=plainest(cases))


def _patient_or_slide(rows: pd.DataFrame, notes: list[str]) -> pd.Series:
    alone = rows.slide_id[rows.case_id == ""]
    if 0 < len(alone) == len(rows):
        notes.append(NO_PATIENTS)
    elif len(alone):
        notes.append(
            f"No patient is given for {counted(len(alone), 'slide')}, so each counts as a "
            f"patient of its own: {listed(alone)}."
        )
    return one_spelling(rows.case_id.mask(rows.case_id == "", rows.slide_id))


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


def _without_normal_samples(rows: pd.DataFrame, by_patient: bool, notes: list[str]) -> pd.DataFrame:
    """Leave out normal tissue that only carries the diagnosis of its patient's tumour."""
    # In a TCGA barcode, sample codes 10 to 19 are normal tissue.
    normal = rows.slide_id.str.match(r"TCGA-\w\w-\w{4}-1\d", case=False)
    normal |= rows["sample"].str.contains(r"\bnormal", case=False)
    called_normal = rows.label.str.contains(r"\bnormal|benign", case=False)
    mislabelled = normal & ~called_normal & (rows.label.isin(rows.label[~normal]) | by_patient)
    if mislabelled.any():
        notes.append(
            f"Left out {counted(mislabelled.sum(), 'slide')} of normal tissue labelled as tumour: "
            f"{listed(rows.slide_id[mislabelled], 3)}. To train on them, label them “normal” "
            "and make that the normal class."
        )
    return rows[~mislabelled]
