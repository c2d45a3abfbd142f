"""What `tpmil predict` reads, and what it writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from tpmil.analysis.embedding import embed
from tpmil.errors import TPMILError
from tpmil.export.case import Case
from tpmil.export.outputs import OUTPUTS
from tpmil.export.tables import patch_table, prototype_table
from tpmil.features.files import FEATURE_SUFFIXES, list_feature_files
from tpmil.files import replacing
from tpmil.model.run import Run
from tpmil.slides.finding import find_slides, slide_id
from tpmil.tables import write_table
from tpmil.training.folder import METRICS, PREDICTIONS, SETTINGS
from tpmil.workspace.encoding import Hardware
from tpmil.workspace.progress import Progress, Watch
from tpmil.workspace.results import Summary
from tpmil.workspace.reviews import reviews_of
from tpmil.workspace.task import Task

_PATCHES, _PROTOTYPES = "patches.csv", "prototypes.csv"
_RESULTS = _PATCHES, _PROTOTYPES, *(output.file for output in OUTPUTS)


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
    return path.name in _RESULTS and (path.parent / _PATCHES).exists()


def check_folder(out: Path) -> None:
    if (out / SETTINGS).exists():
        raise TPMILError(f"{out} is a training run, whose results would be lost. Choose another.")


@dataclass(frozen=True)
class Predictor:
    """Analyses one input and writes its folder. `features` and `cases` are by slide ID."""

    run: Run
    out: Path
    exports: frozenset[str]
    hardware: Hardware
    slide_mpp: float | None
    features: dict[str, Path] | None
    cases: dict[str, str]

    def __call__(self, path: Path, watch: Watch) -> Summary:
        folder = self.out / slide_id(path)
        # Files left by an earlier model would pass for this one's, even if it fails.
        for name in _RESULTS:
            (folder / name).unlink(missing_ok=True)
        task = self._task(path)
        with task.opened() as slide:
            bag = task.bag(slide, watch)
            analysis = task.analyse(slide, bag)
            embedding = None
            if "umap" in self.exports:
                watch(Progress("Laying out the patches"))
                embedding = embed(bag.features, task.scorer()[0])
                write_table(prototype_table(analysis.prototypes, embedding), folder / _PROTOTYPES)
            write_table(patch_table(analysis, embedding), folder / _PATCHES)
            reviews = reviews_of(path) if "report" in self.exports else []
            skipped = self._export(Case(analysis, self.run, slide, *reviews[:1]), folder)
        summary = Summary.of(analysis)
        return replace(summary, message=" ".join([summary.message, *skipped]).strip())

    def _task(self, path: Path) -> Task:
        name = slide_id(path)
        slide, features = (None, path) if path.suffix.lower() in FEATURE_SUFFIXES else (path, None)
        if slide and self.features is not None:
            if name not in self.features:
                raise TPMILError(f"The --features folder has no file for {name}.")
            features = self.features[name]
        case_id = self.cases.get(name)
        return Task(self.run.path, slide, features, case_id, None, self.slide_mpp, self.hardware)

    def _export(self, case: Case, folder: Path) -> list[str]:
        """Write the files asked for, and say why any cannot be made."""
        skipped = []
        for output in (output for output in OUTPUTS if output.option in self.exports):
            if reason := output.obstacle(case):
                skipped.append(f"No {output.file}: {reason}")
                continue
            with replacing(folder / output.file) as draft:
                draft.write_bytes(output.make(case))
        return skipped


def write_predictions(
    summaries: list[tuple[str, Summary]],
    classes: Sequence[str],
    labels: pd.DataFrame | None,
    out: Path,
) -> pd.DataFrame:
    """With `labels`, a sheet's rows, the table gains their case_id and label."""
    table = pd.DataFrame(
        {"slide_id": name, "status": summary.status, "prediction": summary.prediction}
        | {f"p_{label}": summary.probabilities.get(label, float("nan")) for label in classes}
        | {"message": summary.message}
        for name, summary in summaries
    )
    if labels is not None:
        table = table.merge(labels, "left", "slide_id").fillna({"case_id": "", "label": ""})
    (out / METRICS).unlink(missing_ok=True)  # It describes the predictions being replaced.
    write_table(table, out / PREDICTIONS)
    return table
