"""TCGA lung with its tissue source sites held out, and against the mean baseline.

    TPMIL_TEST_DATA=... python benchmarks/sites_and_baseline.py FOLDER

Each of the four runs gets a subfolder, and is resumed if it was stopped.
"""

import argparse
import os
from pathlib import Path

import tpmil
from tpmil.evaluation.summary import OVERALL, with_interval


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int)
    options, data = parser.parse_args(), Path(os.environ["TPMIL_TEST_DATA"], "tcga_lung")
    inputs, runs = (data / "pt_files", data / "labels.csv"), {}
    for held_out, column in ("patients", None), ("sites", "site"):
        for method in "mean", "tpmil":
            out = options.folder / f"{method}-{held_out}"
            runs[method, held_out] = tpmil.train(
                *inputs, out, method=method, group_by=column, workers=options.workers
            )
    for run in runs.values():
        scores = (
            f"{title} {with_interval(run.metrics['by_slide'][key])}"
            for key, title in OVERALL.items()
        )
        print(
            run.path.name,
            *scores,
            f"SD of the folds' AUCs {run.metrics['auc']['std']:.3f}",
            sep="; ",
        )
    for held_out in "patients", "sites":
        tpmil.compare([runs["mean", held_out], runs["tpmil", held_out]], options.folder / held_out)
    tpmil.compare([runs["tpmil", "patients"], runs["tpmil", "sites"]], options.folder / "tpmil")


if __name__ == "__main__":
    main()
