"""Splits that someone else fixed: CLAM's files, or one training set and one test set."""

import re
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from tpmil.cohort.groups import with_group_validation
from tpmil.cohort.label_tables import SLIDE_COLUMNS, column
from tpmil.cohort.sheets import spelling_notes
from tpmil.cohort.splits import Split, check_splits, with_validation
from tpmil.cohort.spreadsheet import column_key, read_cells, without_extension
from tpmil.errors import TPMILError
from tpmil.names import match_names
from tpmil.phrases import counted, listed

_ROLES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_ROLE_COLUMNS = "split", "role", "set"


def read_splits(path: Path, rows: pd.DataFrame, seed: int) -> tuple[list[Split], list[str]]:
    """The folds in a file or a folder of files, and notes on whatever had to be left out.

    If `rows` has a group, a validation set that a file lacks is made of whole groups.
    """
    rng = np.random.default_rng(seed)
    set_aside = with_group_validation if "group" in rows else with_validation
    splits: list[Split] = []
    notes: list[str] = []
    for file in split_files(path):
        train, val, test = _apart(_parts(file, rows, notes), file, notes)
        if val.empty:
            splits.append(set_aside(train, test, rng))
        else:
            splits.append(Split(tuple(train.slide_id), tuple(val.slide_id), tuple(test.slide_id)))
    used = {slide for split in splits for slide in (*split.train, *split.val, *split.test)}
    if unused := sorted(set(rows.slide_id) - used):
        notes.append(
            f"No fold uses {counted(len(unused), 'slide')}, which only the final model will "
            f"learn from: {listed(unused)}."
        )
    check_splits(splits, rows)
    return splits, notes


def split_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Beside each of these, CLAM writes a _bool and a _descriptor file about the same fold.
    numbered = [
        (int(match[1]), file)
        for file in path.iterdir()
        if (match := re.fullmatch(r"[^.].*?(\d+)\.csv", file.name, re.IGNORECASE))
    ]
    if not numbered:
        raise TPMILError(f"{path} holds no split files, such as splits_0.csv.")
    return [file for _, file in sorted(numbered)]


def _is_header(keys: set[str]) -> bool:
    pairs = (_ROLES["train"], _ROLES["test"]), (SLIDE_COLUMNS, _ROLE_COLUMNS)
    return any(keys.intersection(one) and keys.intersection(other) for one, other in pairs)


def _names(file: Path) -> list[pd.Series]:
    """What a file lists for training, validation and testing, in any of its three layouts."""
    table = read_cells(file, _is_header, "the columns train and test, or slide_id and split")
    roles = column(table, _ROLE_COLUMNS).map(column_key)
    if roles.ne("").any():
        for number in roles.index[~roles.isin(["", *sum(_ROLES.values(), ())])]:
            raise TPMILError(
                f"Row {number} of {file.name} says “{roles[number]}”, not train, val or test."
            )
        return [column(table, SLIDE_COLUMNS)[roles.isin(keys)] for keys in _ROLES.values()]
    parts = [column(table, keys) for keys in _ROLES.values()]
    if parts[0].str.lower().isin(["true", "false"]).all():
        return [table.iloc[:, 0][part.str.lower() == "true"] for part in parts]
    return parts


def _parts(file: Path, rows: pd.DataFrame, notes: list[str]) -> list[pd.DataFrame]:
    """The cohort's rows for each part. A name is a slide's, or else a patient's."""
    slides, cases = set(rows.slide_id), set(rows.case_id)
    given = [[without_extension(name) for name in names if name] for names in _names(file)]
    names = list(chain(*given))
    spelling = dict(zip(names, match_names(names, slides | cases), strict=True))
    notes += [f"{file.name}: {note}" for note in spelling_notes(spelling, "the cohort's files")]
    parts = [{spelling[name] for name in part} for part in given]
    if unknown := sorted(set().union(*parts) - slides - cases):
        notes.append(
            f"{file.name} names {counted(len(unknown), 'slide')} with no label or no features: "
            f"{listed(unknown)}."
        )
        if not set().union(*parts) & (slides | cases):
            raise TPMILError(f"{notes[-1]} It names no others.")
    return [rows[rows.slide_id.isin(part) | rows.case_id.isin(part - slides)] for part in parts]


def _apart(parts: list[pd.DataFrame], file: Path, notes: list[str]) -> list[pd.DataFrame]:
    """Keep each patient in one part. The test set stays whole, so results stay comparable."""
    train, val, test = parts
    in_train = train.case_id.isin({*val.case_id, *test.case_id})
    in_val = val.case_id.isin(test.case_id)
    if leaked := sorted({*train.case_id[in_train], *val.case_id[in_val]}):
        notes.append(
            f"{file.name} puts {counted(len(leaked), 'patient')} on both sides of the split: "
            f"{listed(leaked, 20)}. To prevent leakage, this fold leaves "
            f"{counted(in_train.sum() + in_val.sum(), 'slide')} of theirs out of training and "
            "validation. The test set is unchanged."
        )
    return [train[~in_train], val[~in_val], test]
