"""Which patients train, validate and test each fold."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tpmil.errors import TPMILError
from tpmil.phrases import counted, listed

FOLDS = 5
VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    """The slide IDs of one fold. No patient has slides in two parts."""

    train: tuple[str, ...]
    val: tuple[str, ...]
    test: tuple[str, ...]


def make_splits(rows: pd.DataFrame, folds: int, seed: int) -> list[Split]:
    """Stratified cross-validation by patient, over rows of slide_id, case_id and label."""
    patients = rows.groupby("label").case_id.nunique()
    needed = max(folds, 3)  # One each to train, validate and test.
    if (few := patients[patients < needed]).any():
        named = listed(f"“{label}” has {counted(n, 'patient')}" for label, n in few.items())
        raise TPMILError(
            f"{folds} folds need {needed} patients of every class, and {named}. "
            "Use fewer folds, add patients, or leave the class out.",
            "--folds sets the folds, and --classes the classes to keep.",
        )
    rng = np.random.default_rng(seed)
    fold_of = rows.case_id.map(deal_patients(rows, folds, rng))
    splits = [with_validation(rows[fold_of != k], rows[fold_of == k], rng) for k in range(folds)]
    check_splits(splits, rows)
    return splits


def with_validation(rest: pd.DataFrame, test: pd.DataFrame, rng: np.random.Generator) -> Split:
    """Set a fifth of each class's patients in `rest` aside, to choose the best epoch on."""
    chosen: set[str] = set()
    settled: set[str] = set()
    for cases in _shuffled_classes(rest, rng):
        wanted = min(max(1, round(VALIDATION_SHARE * len(cases))), len(cases) - 1)
        free = [case for case in cases if case not in settled]
        chosen.update(free[: max(0, wanted - len(chosen.intersection(cases)))])
        settled.update(cases)
    val = rest.case_id.isin(chosen)
    return Split(tuple(rest.slide_id[~val]), tuple(rest.slide_id[val]), tuple(test.slide_id))


def check_splits(splits: list[Split], rows: pd.DataFrame) -> None:
    """Refuse a fold that could not learn a class, choose an epoch, or be given an AUC."""
    for fold, split in enumerate(splits):
        for part, slides in ("train on", split.train), ("test on", split.test):
            absent = set(rows.label) - set(rows.label[rows.slide_id.isin(slides)])
            if absent:
                raise TPMILError(
                    f"Fold {fold} has no slide of {listed(sorted(absent))} to {part}. "
                    "Change the splits, or leave the class out."
                )
        if not split.val:
            raise TPMILError(f"Fold {fold} has too few patients to set any aside for validation.")


def deal_patients(rows: pd.DataFrame, folds: int, rng: np.random.Generator) -> dict[str, int]:
    """Give each patient to the fold with the fewest of their class, and then the fewest in all."""
    fold_of: dict[str, int] = {}
    sizes = Counter[int]()
    for cases in _shuffled_classes(rows, rng):
        # A patient with slides of two classes already has a fold when the second comes up.
        alike = Counter(fold_of[case] for case in cases if case in fold_of)
        for case in cases:
            if case not in fold_of:
                fold_of[case] = fold = min((alike[k], sizes[k], k) for k in range(folds))[2]
                alike[fold] += 1
                sizes[fold] += 1
    return fold_of


def _shuffled_classes(rows: pd.DataFrame, rng: np.random.Generator) -> list[list[str]]:
    """Each class's patients in random order, the rarest class first."""
    classes = [sorted(set(cases)) for _, cases in rows.groupby("label").case_id]
    return [rng.permutation(cases).tolist() for cases in sorted(classes, key=len)]
