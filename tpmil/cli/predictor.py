"""What `tpmil predict` does to a slide or a feature file."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tpmil.analysis.embedding import embed
from tpmil.analysis.result import Analysis
from tpmil.analysis.review import Review
from tpmil.cli.work import Earlier
from tpmil.errors import TPMILError
from tpmil.export.case import Case
from tpmil.export.outputs import OUTPUTS
from tpmil.export.tables import cell_table, patch_table, prototype_table
from tpmil.features.devices import choose_device, describe
from tpmil.features.files import FEATURE_SUFFIXES
from tpmil.files import replacing, write_json
from tpmil.slides.finding import slide_id
from tpmil.tables import write_table
from tpmil.workspace import cache, refining
from tpmil.workspace.encoding import Hardware
from tpmil.workspace.models import cached_run
from tpmil.workspace.progress import Progress, Watch
from tpmil.workspace.results import Summary
from tpmil.workspace.task import Task

PATCHES, _PROTOTYPES, _CELLS = "patches.csv", "prototypes.csv", "cells.csv"
RESULTS = PATCHES, _PROTOTYPES, _CELLS, *(output.file for output in OUTPUTS)
# Beside the results and not in the cache, which a cluster's workers need not share.
_RECEIPT = ".finished.json"


@dataclass(frozen=True)
class Predictor:
    """Analyses one input and writes its folder. `features` and `cases` are by slide ID."""

    model: Path
    out: Path
    exports: frozenset[str]
    overlap: float
    hardware: Hardware
    slide_mpp: float | None
    features: dict[str, Path] | None
    cases: dict[str, str]
    reviews: dict[Path, Review]

    @property
    def needs(self) -> list[Path]:
        weights = [self.hardware.weights] if self.hardware.weights else []
        return [self.model, *weights, *(self.features or {}).values()]

    def prepare(self, watch: Watch) -> str:
        cached_run(self.model)
        return f"Working on {describe(choose_device(self.hardware.device))}."

    def __call__(self, path: Path, watch: Watch) -> Summary:
        folder, inputs = self.out / slide_id(path), ""
        # Whatever is wrong with the input will be said when it is opened.
        with suppress(TPMILError, OSError, KeyError, ValueError):
            # Noted first, so that a slide replaced while it is encoded does not pass for finished.
            inputs = self._task(path).key
            receipt = json.loads((folder / _RECEIPT).read_bytes())
            if receipt["key"] == self._key(path, inputs, folder):
                return Earlier(**receipt["summary"])
        # Files left by an earlier model would pass for this one's, even if it fails.
        for name in _RECEIPT, *RESULTS:
            (folder / name).unlink(missing_ok=True)
        analysis, skipped = self._write(self._task(path), folder, watch)
        summary = Summary.of(analysis)
        summary = replace(summary, message=" ".join([summary.message, *skipped]).strip())
        if not analysis.lost:  # Patches may be lost to a passing fault, so they are tried again.
            receipt = {"key": self._key(path, inputs, folder), "summary": asdict(summary)}
            write_json(receipt, folder / _RECEIPT)
        return summary

    def _task(self, path: Path) -> Task:
        name = slide_id(path)
        slide, features = (None, path) if path.suffix.lower() in FEATURE_SUFFIXES else (path, None)
        if slide and self.features is not None:
            if name not in self.features:
                raise TPMILError(f"The --features folder has no file for {name}.")
            features = self.features[name]
        case_id = self.cases.get(name)
        return Task(self.model, slide, features, case_id, None, self.slide_mpp, self.hardware)

    def _key(self, path: Path, inputs: str, folder: Path) -> str:
        """Of all that decides the folder's files, and of those files as they are now."""
        files = [self.hardware.weights, *(folder / name for name in RESULTS)]
        versions = [cache.file_key(file) for file in files if file and file.exists()]
        asked = sorted(self.exports), self.overlap, self.reviews.get(path)
        return cache.key_of(inputs, self.model.name, asked, versions)

    def _write(self, task: Task, folder: Path, watch: Watch) -> tuple[Analysis, list[str]]:
        """Write the files asked for, and say why any cannot be made."""
        with task.opened() as slide:
            bag = task.bag(slide, watch)
            analysis = task.analyse(slide, bag)
            finer, embedding, skipped = None, None, []
            if self.overlap and (reason := refining.obstacle(task, analysis)):
                skipped.append(f"No finer map: {reason}")
            elif self.overlap:
                finer = refining.refine(task, slide, analysis, self.overlap, watch)
                write_table(cell_table(finer), folder / _CELLS)
            if "umap" in self.exports:
                watch(Progress("Laying out the patches"))
                embedding = embed(bag.features, task.scorer()[0])
                write_table(prototype_table(analysis.prototypes, embedding), folder / _PROTOTYPES)
            write_table(patch_table(analysis, embedding), folder / PATCHES)
            review = self.reviews.get(task.source)
            case = Case(analysis, cached_run(self.model), slide, review, finer=finer)
            return analysis, [*skipped, *self._export(case, folder)]

    def _export(self, case: Case, folder: Path) -> list[str]:
        skipped = []
        for output in (output for output in OUTPUTS if output.option in self.exports):
            if reason := output.obstacle(case):
                skipped.append(f"No {output.file}: {reason}")
                continue
            with replacing(folder / output.file) as draft:
                draft.write_bytes(output.make(case))
        return skipped
