"""`--group-by`: folds that hold out whole hospitals, or whatever else a column names.

The `rows` here have slide_id, case_id, label and group.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tpmil.cohort.label_tables import SITE
from tpmil.cohort.splits import FOLDS, VALIDATION_SHARE, Split, check_splits, with_validation
from tpmil.cohort.spreadsheet import column_key
from tpmil.errors import TPMILError
from tpmil.phrases import counted, listed

_TRIES = 20


def with_groups(rows: pd.DataFrame, groups: dict[str, str], name: str) -> pd.DataFrame:
    """The cohort's rows with their `group`. `name` is the column that it came from."""
    rows = rows.assign(group=rows.slide_id.map(groups))
    if len(unknown := rows.slide_id[rows.group.isna()]):
        missing = "hospital" if column_key(name) == SITE else name
        raise TPMILError(
            f"To hold out by “{name}”, the sheet must give every slide's {missing}. It gives none "
            f"for {counted(len(unknown), 'slide')}: {listed(unknown)}. Fill in the empty cells, or "
            f"add a column “{missing}”."
        )
    return rows


def make_group_splits(
    rows: pd.DataFrame, folds: int | None, seed: int, name: str
) -> tuple[list[Split], list[str]]:
    """Cross-validation in which each group is in one fold, and each fold has every class.

    Without `folds` there are five, or as many as the groups allow.
    """
    units, notes = _units(rows), []
    if tied := sorted(set(rows.case_id[rows.groupby("case_id").group.transform("nunique") > 1])):
        notes.append(
            f"The slides of {counted(len(tied), 'patient')} differ in “{name}”, so those values "
            f"share a fold: {listed(tied)}."
        )
    sources = units.groupby(rows.label).nunique()
    most, rarest = int(sources.min()), sources.idxmin()
    if most < 2:
        raise TPMILError(
            f"Every slide of “{rarest}” has the same “{name}”, or shares a patient with a slide "
            "that has. Holding that out would leave none to learn from, and a model may learn it "
            "in place of the class. Add slides from elsewhere, or do not hold it out.",
            "To train anyway, leave out --group-by.",
        )
    limit = f"“{rarest}” has only {most} values of “{name}”"
    if folds and folds > most:
        raise TPMILError(
            f"Each fold needs every class, and {limit}, so there cannot be {folds} folds.",
            f"Use --folds {most} or fewer.",
        )
    if not folds and most < FOLDS:
        notes.append(f"There are {most} folds, because {limit}.")
    folds, rng = folds or min(FOLDS, most), np.random.default_rng(seed)
    fold_of = _deal(rows, folds, rng)
    splits = [
        with_group_validation(rows[fold_of != k], rows[fold_of == k], rng) for k in range(folds)
    ]
    check_splits(splits, rows)
    return splits, notes


def with_group_validation(
    rest: pd.DataFrame, test: pd.DataFrame, rng: np.random.Generator
) -> Split:
    """Set about a fifth of `rest` aside in whole groups or, if there are too few, in patients."""
    classes, candidates = rest.label.nunique(), []
    for parts in range(round(1 / VALIDATION_SHARE), 1, -1):
        part_of = _deal(rest, parts, rng)
        for val in (part_of == k for k in range(parts)):
            if rest.label[val].nunique() == rest.label[~val].nunique() == classes:
                candidates.append(val)
    if not candidates:
        return with_validation(rest, test, rng)
    val = min(
        candidates, key=lambda val: abs(val.groupby(rest.label).mean() - VALIDATION_SHARE).max()
    )
    return Split(tuple(rest.slide_id[~val]), tuple(rest.slide_id[val]), tuple(test.slide_id))


def check_groups(splits: list[Split], rows: pd.DataFrame, name: str) -> list[str]:
    """Refuse a group that is both learnt from and tested, and note one that is validated on."""
    group_of, mixed = dict(zip(rows.slide_id, rows.group, strict=True)), []
    for fold, split in enumerate(splits):
        train, val, test = ({group_of[slide] for slide in part} for part in vars(split).values())
        if leaked := sorted(test & (train | val)):
            raise TPMILError(
                f"Fold {fold} has slides whose “{name}” is {listed(leaked)} both in its test set "
                "and outside it.",
                "Change the splits, or leave --group-by out.",
            )
        mixed += [fold] * bool(train & val)
    note = (
        f"In fold {listed(mixed)}, the validation patients, who decide the best epoch, share their "
        f"“{name}” with training patients. The test sets are still held out."
    )
    return [note] if mixed else []


def _units(rows: pd.DataFrame) -> pd.Series:
    """A number for each slide, shared by all that a group or a patient ties together."""
    groups, patients = pd.factorize(rows.group, sort=True)[0], pd.factorize(rows.case_id)[0]
    ties = coo_array((np.ones(len(rows)), (groups, patients)))
    return pd.Series(connected_components(ties @ ties.T)[1][groups], rows.index)


def _deal(rows: pd.DataFrame, parts: int, rng: np.random.Generator) -> pd.Series:
    """Each slide's part: the most even of several tries, with every class in each if it can be."""
    units = _units(rows)
    counts = rows.groupby([units, rows.label]).case_id.nunique().unstack(fill_value=0)
    shares = (counts / counts.sum()).to_numpy()

    def attempt() -> tuple[int, float, NDArray[np.int64]]:
        held, part_of = np.zeros((parts, shares.shape[1])), np.zeros(len(shares), int)
        # Roughly the largest first, so that the small ones can even out what those leave.
        for unit in np.argsort(-shares.sum(1) * rng.lognormal(0, 1, len(shares))):
            part_of[unit] = part = np.lexsort([held.sum(1), held @ shares[unit]])[0]
            held[part] += shares[unit]
        return int((held == 0).sum()), float((held**2).sum()), part_of

    *_, part_of = min((attempt() for _ in range(_TRIES)), key=lambda found: found[:2])
    return units.map(dict(enumerate(part_of)))
