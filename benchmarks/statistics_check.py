"""How often the comparison finds a difference that is not there, and the intervals miss the truth.

python -m benchmarks.statistics_check [--repeats 400]
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from tests.simulation import CLASSES, Study
from tpmil.evaluation.comparison import COMPARED, compare_predictions
from tpmil.evaluation.metrics import estimate, resampled

GAP, BETTER = 1.5, 2.0
STUDIES = {
    "200 patients, no folds": Study(folds=1),
    "200 patients, 5 folds": Study(),
    "The folds' models differ in scale": Study(shift=0.5),
    "The folds' models differ in skill": Study(luck=0.4),
    "40 patients": Study(patients=40),
    "900 patients, 15% in one class": Study(patients=900, rare=0.15),
}


def simulated(study: Study, rng: np.random.Generator) -> dict[tuple[str, str], bool]:
    one, equal, better = study.predictions(rng, GAP, GAP, BETTER)
    truth, found = study.true_scores(GAP), {}
    for name, gap in compare_predictions(equal, one, CLASSES).differences.items():
        found["p < 0.05 for equal models", name] = gap.p is not None and gap.p < 0.05
    for name, gap in compare_predictions(better, one, CLASSES).differences.items():
        lead = study.true_scores(BETTER)[name] - truth[name]
        found["A difference's interval covers", name] = covers(gap.low, lead, gap.high)
    if not (study.shift or study.luck):  # A score's interval is for the models as they are.
        scores = resampled(one.assign(truth=one.label.map(CLASSES.index)), CLASSES)
        for name, score in zip(COMPARED, map(estimate, scores.T), strict=False):
            is_covered = covers(score["low"], truth[name], score["high"])
            found["A score's interval covers", name] = is_covered
    return found


def trained(rng: np.random.Generator) -> dict[tuple[str, str], bool]:
    """Two logistic regressions, each cross-validated on its own 20 equally telling features.

    Unlike simulated scores, folds that share their training patients are not independent.
    """
    tables = list(Study(most_slides=1).predictions(rng, 0, 0))
    for table in tables:
        is_b = (table.label == "B").to_numpy()
        features = rng.normal(size=(len(table), 20)) + is_b[:, None] * GAP / 20**0.5
        for fold in table.fold.unique():
            test = (table.fold == fold).to_numpy()
            model = LogisticRegression().fit(features[~test], is_b[~test])
            table.loc[test, ["p_A", "p_B"]] = model.predict_proba(features[test])
    gaps = compare_predictions(*tables, CLASSES).differences
    return {("p < 0.05 for equal models", name): gap.p < 0.05 for name, gap in gaps.items()}


def covers(low: float | None, truth: float, high: float | None) -> bool:
    return low is not None and low <= truth <= high


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400)
    repeats, rng = range(parser.parse_args().repeats), np.random.default_rng(1)
    for title, study in STUDIES.items():
        show(title, [simulated(study, rng) for _ in repeats])
    show("Trained models", [trained(rng) for _ in repeats])


def show(title: str, outcomes: list[dict[tuple[str, str], bool]]) -> None:
    shares = pd.DataFrame(outcomes).mean()
    shares.index = pd.MultiIndex.from_tuples(shares.index)
    print(f"\n{title}\n{shares.unstack().round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
