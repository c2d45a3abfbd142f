"""Joining a clinical table, which has a row for each patient, to the slides."""

from dataclasses import replace

import pandas as pd

from tpmil.cohort.classes import label_key
from tpmil.cohort.label_tables import LabelTable, filled_in, plainest
from tpmil.errors import TPMILError
from tpmil.names import match_names
from tpmil.phrases import counted, listed


def one_row_each(patients: LabelTable, notes: list[str]) -> LabelTable:
    """A clinical table repeats a patient for each treatment, and the rows must agree."""
    rows = filled_in(patients.rows, "case_id", notes)
    if rows.empty:
        raise TPMILError(f"{patients.name}: no row has a patient.")
    rows = rows.assign(**{name: plainest(rows[name]) for name in ("case_id", "label", "group")})
    for name in "label", "group":
        given = rows[rows[name] != ""].drop_duplicates(["case_id", name])
        conflicts = [
            f"{patient} in rows "
            + " and ".join(f"{number} ({value})" for number, value in repeats.items())
            for patient, repeats in given.groupby("case_id")[name]
            if len(repeats) > 1
        ]
        if conflicts:
            raise TPMILError(
                f"{patients.name}: repeated patients disagree: {listed(conflicts)}. Keep one row "
                "for each, or give the table a slide_id column."
            )
    rows = rows.mask(rows == "").groupby("case_id", as_index=False, sort=False).first()
    return replace(patients, rows=rows.fillna(""))


def patient_in(patients: pd.DataFrame, cases: pd.Series) -> pd.Series:
    """Each of `cases` as the table of patients spells it, or NaN if it lacks them."""
    spelt = pd.Series(match_names(cases, patients.case_id), cases.index, dtype=str)
    return spelt.where(spelt.isin(patients.case_id))


def joined(rows: pd.DataFrame, patients: LabelTable, notes: list[str]) -> pd.DataFrame:
    """The slides, with their empty cells filled in from their patient's row."""
    cases = patient_in(patients.rows, rows.case_id)
    if cases.isna().all():
        own = listed(filter(None, rows.case_id.unique()), 2) or "it names none"
        raise TPMILError(
            f"none of its patients ({own}) is in {patients.name} "
            f"({listed(patients.rows.case_id, 2)})."
        )
    theirs = patients.rows.set_index("case_id").reindex(cases).set_axis(rows.index).fillna("")
    differ = rows.label.map(label_key) != theirs.label.map(label_key)
    if len(clashes := rows.slide_id[differ & (rows.label != "") & (theirs.label != "")]):
        raise TPMILError(
            f"{listed(clashes)} and their patients in {patients.name} have different labels. "
            "Keep the label column in one of the two tables."
        )
    if absent := sorted(set(rows.case_id[cases.isna()]) - {""}):
        count = counted(len(absent), "patient")
        notes.append(f"{patients.name} lacks {count} with slides: {listed(absent)}.")
    if slideless := sorted(set(patients.rows.case_id) - set(cases)):
        count = counted(len(slideless), "patient")
        notes.append(f"Left out {count} of {patients.name} with no slide: {listed(slideless)}.")
    return rows.mask(rows == "", theirs).assign(case_id=cases.fillna(rows.case_id)).fillna("")
