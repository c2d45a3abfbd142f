"""What `tpmil predict` reads, and its table of predictions."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tpmil.cli.predictor import PATCHES, RESULTS
from tpmil.errors import TPMILError
from tpmil.features.files import list_feature_files
from tpmil.slides.finding import find_slides, slide_id
from tpmil.tables import write_table
from tpmil.training.folder import METRICS, PREDICTIONS, SETTINGS
from tpmil.workspace.results import Summary


def find_inputs(inputs: Sequence[Path]) -> list[Path]:
    """Files as given; from a folder its slides, and the feature files of slides that it lacks."""
    paths = [path for path in find_slides(inputs) if path in inputs or not _is_result(path)]
    slides = set(map(slide_id, paths))
    for folder in filter(Path.is_dir, inputs):
        paths += [path for path in list_feature_files(folder) if path.stem not in slides]
    if not paths:
        raise TPMILError(f"There are no slides or feature files in {', '.join(map(str, inputs))}.")
    return list(dict.fromkeys(paths))


def _is_result(path: Path) -> bool:
    """An earlier run's pictures may lie below the slides, and would pass for slides."""
    return path.name in RESULTS and (path.parent / PATCHES).exists()


def check_folder(out: Path) -> None:
    if (out / SETTINGS).exists():
        raise TPMILError(f"{out} is a training run, whose results would be lost. Choose another.")


def write_predictions(
    summaries: list[tuple[str, Summary]],
    classes: Sequence[str],
    labels: pd.DataFrame | None,
    out: Path,
) -> pd.DataFrame:
    """With `labels`, a sheet's rows, the table gains their case_id and label."""
    table = pd.DataFrame(
        {"slide_id": _valid(name), "status": summary.status, "prediction": summary.prediction}
        | {f"p_{label}": summary.probabilities.get(label, float("nan")) for label in classes}
        | {"message": _valid(summary.message)}
        for name, summary in summaries
    )
    if labels is not None:
        table = table.merge(labels, "left", "slide_id").fillna({"case_id": "", "label": ""})
    (out / METRICS).unlink(missing_ok=True)  # It describes the predictions being replaced.
    write_table(table, out / PREDICTIONS)
    return table


def _valid(text: str) -> str:
    """On Linux a file's name need not be valid Unicode, which a table's text must be."""
    return text.encode(errors="backslashreplace").decode()
