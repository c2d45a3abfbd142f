"""From finished runs or validations to comparison.csv."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from tpmil.errors import BadOption
from tpmil.evaluation.comparison import Comparison, compare_evaluations
from tpmil.evaluation.results import read_evaluation
from tpmil.evaluation.summary import OVERALL, aligned, figure
from tpmil.files import output_folder
from tpmil.model.run import Run, model_path
from tpmil.phrases import counted
from tpmil.progress import ProgressCallback, say, say_notes
from tpmil.progress_bar import progress_bar
from tpmil.tables import write_table

COMPARISON = "comparison.csv"
_NUMBERS = ["difference", "low", "high", "p"]


def compare(
    runs: Iterable[Run | Path | str], out: Path | str, *, progress: ProgressCallback | None = None
) -> pd.DataFrame:
    """Compare each run or validation with the first, as `tpmil compare` does.

    `runs` are folders, or what `train` returned. Returns the table of `out/comparison.csv`: each
    run's scores minus the first's, with 95% intervals and p-values. `progress` is called in place
    of printing.
    """
    given = [runs] if isinstance(runs, Run | Path | str) else runs
    folders = [model_path(run.path if isinstance(run, Run) else Path(run)) for run in given]
    if len(folders) < 2:
        raise BadOption("Give two or more runs to compare. The first is the reference.")
    (reference, first), *others = zip(_names(folders), map(read_evaluation, folders), strict=True)
    comparisons = [(name, compare_evaluations(other, first)) for name, other in others]
    table = pd.DataFrame(
        [
            (name, reference, metric, gap.value, gap.low, gap.high, gap.p)
            for name, comparison in comparisons
            for metric, gap in comparison.differences.items()
        ],
        columns=["run", "reference", "metric", *_NUMBERS],
    ).astype(dict.fromkeys(_NUMBERS, float))
    with output_folder(Path(out)), progress_bar(progress) as report:
        write_table(table, Path(out, COMPARISON))
        for name, comparison in comparisons:
            say(report, _describe(f"{name} minus {reference}", comparison))
            say_notes(report, *comparison.notes)
        say(report, f"\nThe table is in {Path(out, COMPARISON)}.")
    return table


def _names(folders: list[Path]) -> list[str]:
    """Each folder's name, or as much of its path as tells them apart."""
    paths = [folder.resolve() for folder in folders]
    for depth in range(1, max(len(path.parts) for path in paths)):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(set(paths)):
            return names
    return list(map(os.fspath, paths))


def _describe(title: str, comparison: Comparison) -> str:
    slides, patients = counted(comparison.slides, "slide"), counted(comparison.patients, "patient")
    rows = [["", "Difference", "95% interval", "p"]]
    for metric, gap in comparison.differences.items():
        value = "-" if gap.value is None else f"{gap.value:+.3f}"
        interval = "-" if gap.low is None else f"{gap.low:+.3f} to {gap.high:+.3f}"
        p = "<0.001" if gap.p is not None and gap.p < 0.001 else figure(gap.p)
        rows.append([OVERALL[metric], value, interval, p])
    return f"\n{title}, on {slides} of {patients}:\n{aligned(rows)}"
