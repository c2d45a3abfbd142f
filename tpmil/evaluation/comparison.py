"""Whether one model is better than another on the same slides.

Each is scored within its folds, since the probabilities of two folds' models are not on one scale.
The difference has two sources of error. One is which patients are in the cohort: it is found by
leaving out each patient in turn, which for the AUC of one slide per patient is DeLong's variance.
The other is how each fold's training happened to go: it is whatever the folds' differences vary by
beyond what their patients explain.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy  # Its parts load at their first use, and not as the app starts.

from tpmil.errors import TPMILError
from tpmil.evaluation.metrics import Floats, Labels, weighted_scores
from tpmil.evaluation.results import Evaluation
from tpmil.phrases import counted, listed
from tpmil.tables import probability_columns

COMPARED = "auc", "accuracy", "balanced_accuracy"  # In the order of `weighted_scores`.
_AT_ONCE = 200


@dataclass(frozen=True)
class Difference:
    """A run's score less the reference's, with its 95% interval and two-sided p-value.

    What cannot be measured is None, as is the interval of a difference that no patient changes.
    """

    value: float | None
    low: float | None = None
    high: float | None = None
    p: float | None = None


@dataclass(frozen=True)
class Comparison:
    """`differences` has the keys of `COMPARED`, over the slides that both have with one label."""

    slides: int
    patients: int
    differences: dict[str, Difference]
    notes: tuple[str, ...] = ()


def compare_evaluations(run: Evaluation, reference: Evaluation) -> Comparison:
    if set(run.classes) != set(reference.classes):
        raise TPMILError(
            f"{run.path.name} has the classes {listed(run.classes)} and {reference.path.name} has "
            f"{listed(reference.classes)}, so their scores cannot be compared."
        )
    try:
        return compare_predictions(run.tested, reference.tested, reference.classes)
    except TPMILError as error:
        raise TPMILError(f"{run.path.name} and {reference.path.name}: {error}") from error


def compare_predictions(
    run: pd.DataFrame, reference: pd.DataFrame, classes: Sequence[str]
) -> Comparison:
    """Each table has slide_id, case_id, label and p_<class>, and a run's also has fold."""
    everything = {*run.slide_id, *reference.slide_id}
    run, reference = _paired(run, reference)
    tests = [sorted(map(sorted, _slides_by_fold(table))) for table in (run, reference)]
    same_folds = tests[0] == tests[1]
    ours, theirs = _jackknife(run, classes), _jackknife(reference, classes)
    # By the patient's first label, and within a fold if the two agree on what the folds are.
    patients = reference.sort_values(["label", "fold"]).groupby("case_id").first()
    strata = patients.groupby(["label", "fold"] if same_folds else "label").ngroup().to_numpy()
    differences = {}
    for column, name in enumerate(COMPARED):
        one, other = (_defined(scores[..., column]) for scores in (ours, theirs))
        if not (len(one) and len(other)):
            differences[name] = Difference(None)
            continue
        by_fold = one - other if same_folds else (one.mean(0) - other.mean(0))[None]
        differences[name] = _difference(by_fold, strata)
    slides, notes = run.slide_id.nunique(), []
    if left_out := len(everything) - slides:
        notes.append(
            f"Left out {counted(left_out, 'slide')} that only one of the two scored, or that they "
            "label differently."
        )
    if not same_folds:
        notes.append(
            "The two have different folds, so the interval allows for the choice of patients but "
            "not for chance in training. A run that is trained with --like keeps the other's folds."
        )
    return Comparison(slides, len(patients), differences, tuple(notes))


def _paired(one: pd.DataFrame, other: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of the slides that both have, with one idea of the patients and each with folds."""
    keys = ["slide_id", "label"]
    shared = one[keys].merge(other[keys]).drop_duplicates()
    if shared.empty:
        raise TPMILError("they have no slide in common with the same label.")
    tables = [table.merge(shared) for table in (one, other)]
    # A sheet that names no patients makes each slide its own, so the fewer patients are the truer.
    cases = min(tables, key=lambda table: table.case_id.nunique()).groupby("slide_id").case_id
    # A validation is one model's work, and can be cut into the other's folds.
    folds = next((t[["slide_id", "fold"]] for t in tables if "fold" in t), None)
    for number, table in enumerate(tables):
        if "fold" not in table:
            table = table.assign(fold=0) if folds is None else table.merge(folds)
        tables[number] = table.assign(case_id=table.slide_id.map(cases.first()))
    return tables[0], tables[1]


def _slides_by_fold(table: pd.DataFrame) -> list[list[str]]:
    return [list(slides) for _, slides in table.groupby("fold").slide_id]


def _jackknife(table: pd.DataFrame, classes: Sequence[str]) -> Floats:
    """[folds, 1 + patients, metrics]: each fold's scores whole, then without each patient.

    Patients are in the order of their IDs, and folds in the order of their slides.
    """
    patient, names = pd.factorize(table.case_id, sort=True)
    folds = [fold for _, fold in table.assign(patient=patient + 1).groupby("fold")]
    scores = np.empty((len(folds), 1 + len(names), len(COMPARED)))
    for number, fold in enumerate(sorted(folds, key=lambda fold: sorted(fold.slide_id))):
        scores[number] = whole = _scores(fold, classes, np.ones((1, len(fold))))
        own = fold.patient.unique()
        for absent in np.array_split(own, -(-len(own) // _AT_ONCE)):
            without = _scores(fold, classes, 1.0 * (fold.patient.to_numpy() != absent[:, None]))
            # A fold's only patient of a class cannot be left out. The folds' spread speaks for it.
            scores[number, absent] = np.where(np.isnan(without), whole, without)
    return scores


def _scores(fold: pd.DataFrame, classes: Sequence[str], weights: Floats) -> Floats:
    labels = fold.label.map(classes.index).to_numpy(int)
    probabilities = fold[probability_columns(classes)].to_numpy(float)
    return weighted_scores(labels, probabilities, weights)


def _defined(scores: Floats) -> Floats:
    """A fold with slides of one class has no AUC."""
    return scores[~np.isnan(scores[:, 0])]


def _difference(by_fold: Floats, strata: Labels) -> Difference:
    """From each fold's difference [folds, 1 + patients], whole and then without each patient."""
    folds, value = len(by_fold), float(by_fold[:, 0].mean())
    of_patients, of_training = _variances(by_fold.mean(0), strata), 0.0
    if folds > 1:
        explained = np.mean([_variances(fold, strata).sum() for fold in by_fold])
        of_training = max(0.0, float(by_fold[:, 0].var(ddof=1) - explained)) / folds
    error = float(np.sqrt(of_patients.sum() + of_training))
    if error < 1e-12:
        return Difference(value) if abs(value) > 1e-12 else Difference(0.0, p=1.0)
    # Welch's degrees of freedom: a variance that rests on few patients or folds is itself unsure.
    unsure = (of_patients**2 / np.bincount(strata)).sum() + of_training**2 / max(1, folds - 1)
    student = scipy.stats.t(error**4 / unsure)
    margin = float(student.ppf(0.975)) * error
    p = 2 * float(student.sf(abs(value) / error))
    return Difference(value, max(-1.0, value - margin), min(1.0, value + margin), p)


def _variances(scores: Floats, strata: Labels) -> Floats:
    """Each stratum's part of the jackknife variance, from scores [1 + patients]."""
    without, sizes = scores[1:], np.bincount(strata)
    means = np.bincount(strata, without) / sizes
    return np.bincount(strata, (without - means[strata]) ** 2) * (sizes - 1) / sizes
