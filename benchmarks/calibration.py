"""Whether probabilities hold and true classes stay on the list, on TCGA lung whole and thinned.

    TPMIL_TEST_DATA=... python benchmarks/calibration.py FOLDER

Each cohort gets a default run in a subfolder, which is resumed if it was stopped. A thinned run's
final model is also tried on the patients who were thinned out.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

import tpmil
from tpmil.analysis.scoring import analyse_bag
from tpmil.evaluation.calibration import calibration_error
from tpmil.features.files import read_bag
from tpmil.model.run import Run
from tpmil.tables import read_table, write_table

RARE, KEPT, DRAWS = "LUSC", 0.15, 3


def thinned(sheet: pd.DataFrame, draw: int) -> pd.DataFrame:
    """Every patient of the other class, and a random 15% of the rare one's."""
    patients = sheet.case_id[sheet.label == RARE].drop_duplicates()
    kept = patients.sample(frac=KEPT, random_state=draw)
    return sheet[(sheet.label != RARE) | sheet.case_id.isin(kept)]


def scores(run: Run, features: Path) -> pd.DataFrame:
    """Each class's figures out of fold, beside those of the same networks uncalibrated."""
    table, found = run.predictions, run.metrics["by_slide"]
    models = {fold: replace(model, calibration=None) for fold, model in run.folds.items()}
    raw = pd.DataFrame(
        [
            analyse_bag(read_bag(features / f"{slide}.pt"), models[fold]).probabilities
            for slide, fold in zip(table.slide_id, table.fold, strict=True)
        ],
        columns=run.model.classes,
    )
    rows = {}
    for name in run.model.classes:
        own = (table.label == name).to_numpy()
        rows[name] = {
            "slides": own.sum(),
            "error before": calibration_error(raw[name].to_numpy(float), own)["value"],
            "error": found["calibration_error"][name]["value"],
            "chance": found["calibration_error"][name]["chance"],
            "sensitivity before": (raw[own].idxmax(axis=1) == name).mean(),
            "sensitivity": found["sensitivity"][name]["value"],
            "not ruled out": found["not_ruled_out"][name]["value"],
            "one class left": found["one_class_left"]["value"],
        }
    return pd.DataFrame(rows)


def on_new_slides(run: Run, slides: pd.Series, features: Path) -> str:
    analyses = (analyse_bag(read_bag(features / f"{slide}.pt"), run.model) for slide in slides)
    kept = [RARE in each.not_ruled_out for each in analyses if not each.unfamiliar]
    return f"The final model keeps {RARE} on the list for {sum(kept)} of {len(kept)} new slides."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, default=1, help="folds at once")
    parser.add_argument("--only", nargs="+", help="such as whole or thinned-0")
    options = parser.parse_args()
    data = Path(os.environ["TPMIL_TEST_DATA"], "tcga_lung")
    whole, features = read_table(data / "labels.csv"), data / "pt_files"
    cohorts = {"whole": whole} | {f"thinned-{draw}": thinned(whole, draw) for draw in range(DRAWS)}
    for name, sheet in cohorts.items():
        if options.only and name not in options.only:
            continue
        write_table(sheet, labels := options.folder / f"{name}.csv")
        run = tpmil.train(features, labels, options.folder / name, workers=options.workers)
        print(f"\n{name}\n{scores(run, features).round(3)}")
        if len(left_out := whole.slide_id[~whole.case_id.isin(sheet.case_id)]):
            print(on_new_slides(run, left_out, features))


if __name__ == "__main__":
    main()
