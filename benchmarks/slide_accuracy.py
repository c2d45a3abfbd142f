"""Slide-level AUC and accuracy on TCGA lung, with every method on the same patient-level folds.

    TPMIL_TEST_DATA=... python benchmarks/slide_accuracy.py FOLDER

Each run gets a subfolder and is resumed if it was stopped. To time a whole default run:

    time tpmil train --features $TPMIL_TEST_DATA/tcga_lung/pt_files \\
        --labels $TPMIL_TEST_DATA/tcga_lung/labels.csv --out RUN
"""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tpmil.analysis.familiarity import ood_score
from tpmil.cohort.cohort import Cohort, gather_cohort
from tpmil.cohort.members import FeatureReader
from tpmil.cohort.sheets import read_sheet
from tpmil.cohort.splits import make_splits
from tpmil.model.run import METRICS
from tpmil.progress import ignore_progress
from tpmil.training.crossvalidation import cross_validate
from tpmil.training.loop import TrainingConfig, fit
from tpmil.training.methods import METHODS
from tpmil.training.parallel import one_thread
from tpmil.training.plan import RunPlan, open_run_folder
from tpmil.training.reference import make_reference

VARIANTS = {
    "tpmil": METHODS["tpmil"],
    # All of our recipe except the prototypes.
    "abmil+": replace(METHODS["tpmil"], name="abmil"),
    "clam": METHODS["clam"],
    "abmil": METHODS["abmil"],
    "paper": replace(METHODS["paper"], epochs=20),
}
RUNS = [
    *((name, method, seed) for seed in range(3) for name, method in VARIANTS.items()),
    ("paper-200", METHODS["paper"], 0),
]


def flagged_by_small_cohort(cohort: Cohort, seed: int, size: int = 30) -> float:
    """The share of other patients' slides that a model of a few slides calls unfamiliar."""
    read, rng = FeatureReader(), np.random.default_rng(seed)
    few = cohort.select(rng.choice(cohort.rows.slide_id, size, replace=False))
    config = TrainingConfig(cohort, few, (), replace(METHODS["tpmil"], epochs=5), (seed,))
    reference = make_reference(fit(config, read).network, few, read, config.seed)
    seen = {member.case_id for member in few}
    distances = [
        ood_score(read(member), reference.features, reference.spread)
        for member in cohort.members
        if member.case_id not in seen
    ]
    return np.mean(np.array(distances) > reference.limit)


def summarise(folder: Path) -> None:
    """Print each method's results, and how far `tpmil` is ahead of it on the same folds."""
    rows = []
    for name, _, seed in RUNS:
        if (path := folder / f"{name}-seed{seed}" / METRICS).exists():
            metrics = json.loads(path.read_bytes())
            folds = zip(metrics["auc"]["folds"], metrics["accuracy"]["folds"], strict=True)
            rows += [(name, seed, fold, *scores) for fold, scores in enumerate(folds)]
            print(f"{path.parent.name}: {metrics['unfamiliar']} of {metrics['slides']} unfamiliar")
    table = pd.DataFrame(rows, columns=["method", "seed", "fold", "auc", "accuracy"])
    table = table.set_index(["method", "seed", "fold"])
    lead = (table.query("method == 'tpmil'").droplevel("method") - table).dropna()
    for title, result in (
        ("By seed", table.groupby(["method", "seed"]).mean().unstack()),
        ("Over all folds", table.groupby("method").agg(["mean", "std"])),
        ("Lead of tpmil", lead.groupby("method").agg(["mean", "std"])),
        ("Folds in which tpmil is ahead", lead.gt(0).groupby("method").agg(["sum", "count"])),
    ):
        print(f"\n{title}\n{result.round(4)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, default=1, help="folds at once")
    parser.add_argument("--only", nargs="*", help="the methods to run; none just summarises")
    options = parser.parse_args()
    data = Path(os.environ["TPMIL_TEST_DATA"], "tcga_lung")
    cohort = gather_cohort(data / "pt_files", read_sheet(data / "labels.csv"))
    for name, method, seed in RUNS:
        splits = tuple(make_splits(cohort.rows, 5, seed))
        plan = RunPlan(options.folder / f"{name}-seed{seed}", cohort, splits, method, seed)
        if (options.only is None or name in options.only) and not (plan.out / METRICS).exists():
            open_run_folder(plan)
            cross_validate(plan, "cpu", options.workers, ignore_progress)
            print(f"Finished {plan.out}", flush=True)
    summarise(options.folder)
    if options.only is None or "small-cohorts" in options.only:
        with one_thread():
            shares = [flagged_by_small_cohort(cohort, seed) for seed in range(10)]
        print(f"Flagged by cohorts of 30: mean {np.mean(shares):.4f}, most {max(shares):.4f}")


if __name__ == "__main__":
    main()
