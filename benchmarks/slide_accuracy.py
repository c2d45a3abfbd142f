"""Slide-level scores and maps on TCGA lung, with every method on the same folds of patients.

    TPMIL_TEST_DATA=... python -m benchmarks.slide_accuracy FOLDER

Each run gets a subfolder and is resumed if it was stopped. `--methods` also takes the ablations.
"""

import argparse
import os
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.ablations import ABLATIONS
from tpmil.analysis.familiarity import ood_score
from tpmil.cohort.cohort import Cohort, gather_cohort
from tpmil.cohort.members import FeatureReader
from tpmil.cohort.sheets import read_sheet
from tpmil.cohort.splits import make_splits
from tpmil.evaluation.results import read_metrics
from tpmil.features.devices import core_count
from tpmil.model.run import METRICS
from tpmil.progress import ignore_progress
from tpmil.training.crossvalidation import cross_validate
from tpmil.training.loop import TrainingConfig, fit
from tpmil.training.methods import METHODS
from tpmil.training.parallel import one_thread, workers_for
from tpmil.training.plan import RunPlan, open_run_folder
from tpmil.training.reference import make_reference

VARIANTS = METHODS | {"paper": replace(METHODS["paper"], epochs=20)} | ABLATIONS


def flagged_by_final_model(cohort: Cohort, size: int, seed: int) -> float:
    """The share of other patients' slides that a final model of `size` slides calls unfamiliar."""
    read, rng = FeatureReader(), np.random.default_rng(seed)
    chosen = cohort.select(rng.choice(cohort.rows.slide_id, size, replace=False))
    method = replace(METHODS["tpmil"], epochs=-(-2000 // max(size, 100)))
    config = TrainingConfig(cohort, chosen, (), method, (seed,))
    reference = make_reference(fit(config, read).network, chosen, read, config.seed)
    seen = {member.case_id for member in chosen}
    distances = [
        ood_score(read(member), reference.features, reference.spread)
        for member in cohort.members
        if member.case_id not in seen
    ]
    return np.mean(np.array(distances) > reference.limit)


def summarise(folder: Path) -> None:
    rows = []
    for path in sorted(folder.glob(f"*-seed*/{METRICS}")):
        metrics, (name, _, seed) = read_metrics(path.parent), path.parent.name.partition("-seed")
        scores = {score: metrics[score]["mean"] for score in ("auc", "accuracy")}
        flagged = metrics["unfamiliar"] / metrics["slides"]
        rows.append({"method": name, "seed": seed, **scores, **metrics["maps"], "flagged": flagged})
    table = pd.DataFrame(rows).set_index(["method", "seed"])
    print(table.round(4).to_string(), table.groupby("method").mean().round(4).to_string(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--methods", nargs="*", choices=VARIANTS, default=["tpmil", "paper", "abmil", "clam"]
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--familiarity", action="store_true", help="test final models' limits too")
    options = parser.parse_args()
    data = Path(os.environ["TPMIL_TEST_DATA"], "tcga_lung")
    cohort = gather_cohort(data / "pt_files", read_sheet(data / "labels.csv"))
    for name, seed in product(options.methods, options.seeds):
        splits = tuple(make_splits(cohort.rows, 5, seed))
        plan = RunPlan(options.folder / f"{name}-seed{seed}", cohort, splits, VARIANTS[name], seed)
        if not (plan.out / METRICS).exists():
            open_run_folder(plan)
            cross_validate(plan, "cpu", workers_for(5, core_count()), ignore_progress)
    summarise(options.folder)
    for size in (30, 500) * options.familiarity:
        with one_thread():
            shares = [flagged_by_final_model(cohort, size, seed) for seed in options.seeds]
        print(f"Flagged by models of {size} slides: {np.round(shares, 4)}")


if __name__ == "__main__":
    main()
