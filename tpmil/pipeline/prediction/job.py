"""What `predict` does to one slide or feature file."""

import json
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tpmil import versions
from tpmil.analysis.opinions import Opinions
from tpmil.analysis.outcome import Outcome
from tpmil.analysis.umap_layout import lay_out
from tpmil.annotations.annotation import Annotation, identity_of
from tpmil.cohort.records import SlideRecord
from tpmil.errors import NoTissue
from tpmil.export.outputs import OUTPUTS
from tpmil.export.tables import cell_table, patch_table, prototype_table
from tpmil.features.devices import choose_device, describe
from tpmil.files import replacing, write_json
from tpmil.pipeline.annotations import scan_of
from tpmil.pipeline.batch import check_unique
from tpmil.pipeline.slide import finer_map
from tpmil.pipeline.slide.analyse import analyse_slide
from tpmil.pipeline.slide.encoding import precision_note
from tpmil.pipeline.slide.task import SlideTask
from tpmil.progress import Progress, ProgressCallback
from tpmil.render.slide_result import SlideResult
from tpmil.slides.slide import Slide
from tpmil.store.keys import file_stamp, key_of
from tpmil.tables import table_bytes

EXPORTS = *dict.fromkeys(output.option for output in OUTPUTS), "umap"
PATCHES, _PROTOTYPES, _CELLS = "patches.csv", "prototypes.csv", "cells.csv"
RESULTS = PATCHES, _PROTOTYPES, _CELLS, *(output.file for output in OUTPUTS)
# Beside the results and not in the cache, which a cluster's workers need not share.
_RECEIPT = ".finished.json"


@dataclass(frozen=True)
class PredictJob:
    """Analyses one input and writes its folder, unless that is up to date."""

    task: SlideTask
    out: Path
    exports: frozenset[str]
    overlap: float
    opinions: Opinions | None
    annotations: tuple[Annotation, ...] = ()

    @property
    def record(self) -> SlideRecord:
        return self.task.record

    @property
    def needs(self) -> list[Path | None]:
        return list(self.task.files)

    def prepare(self, progress: ProgressCallback) -> str:
        return f"Working on {describe(choose_device(self.task.options.device))}."

    def run(self, progress: ProgressCallback) -> Outcome:
        check_unique(self.record)
        folder, identity = self.out / self.record.slide_id, ""
        # If the input cannot be read, opening it below will say what is wrong.
        with suppress(OSError, KeyError, TypeError, ValueError):
            identity = self.task.identity()
            receipt = json.loads((folder / _RECEIPT).read_bytes())
            if receipt["key"] == self._receipt_key(identity, folder) and not self.task.refusal:
                return replace(Outcome(**receipt["outcome"]), skipped=True)
        try:
            with self.task.open() as slide:
                outcome, files = self._make_files(slide, progress)
        except NoTissue:
            _replace_files(folder, {})
            raise
        _replace_files(folder, files)
        if not outcome.lost:  # Patches may be lost to a passing fault, so they are tried again.
            receipt = {"key": self._receipt_key(identity, folder), "outcome": asdict(outcome)}
            write_json(receipt, folder / _RECEIPT, durable=False)
        return outcome

    def _receipt_key(self, identity: str, folder: Path) -> str:
        """Of all that decides the folder's files, and of those files as they are now."""
        files = [stamp[:2] for name in RESULTS for stamp in file_stamp(folder / name)]
        asked = sorted(self.exports), self.overlap, self.task.options.precision, self.opinions
        drawn = [(*identity_of([each]), each.number, each.author) for each in self.annotations]
        return key_of(identity, self.task.model.name, asked, drawn, files, versions.__version__)

    def _make_files(
        self, slide: Slide | None, progress: ProgressCallback
    ) -> tuple[Outcome, dict[str, bytes]]:
        """The outcome's message says why any file that was asked for cannot be made."""
        task, files, notes, layout, finer = self.task, {}, [], None, None
        analysis = task.analysis()
        if analysis is None or analysis.lost or "umap" in self.exports:
            analysis, bag = analyse_slide(task, slide, progress)
        if not task.record.features:
            notes.append(precision_note(analysis.precision, task.options))
        if "umap" in self.exports:
            progress(Progress("Laying out the patches"))
            layout = lay_out(bag.features, task.model)
            files[_PROTOTYPES] = table_bytes(prototype_table(analysis.prototypes, layout))
        files[PATCHES] = table_bytes(patch_table(analysis, layout))
        if self.overlap and (reason := finer_map.obstacle(task, analysis)):
            notes.append(f"No finer map: {reason}")
        elif self.overlap:
            finer = finer_map.refine(task, slide, analysis, self.overlap, progress)
            files[_CELLS] = table_bytes(cell_table(finer))
        result = SlideResult(analysis, task.model, slide, self.opinions, finer=finer)
        result = replace(result, annotations=self.annotations, scan=scan_of(slide, task.record))
        for output in (output for output in OUTPUTS if output.option in self.exports):
            if reason := output.obstacle(result):
                notes.append(f"No {output.file}: {reason}")
            else:
                shown = result if output.option == "png" else replace(result, finer=None)
                files[output.file] = output.make(shown)
        outcome = Outcome.of(analysis)
        return replace(outcome, message=" ".join(filter(None, [outcome.message, *notes]))), files


def _replace_files(folder: Path, files: dict[str, bytes]) -> None:
    """Nothing that is there is touched until every new file has been written."""
    with ExitStack() as drafts:
        for name, content in files.items():
            drafts.enter_context(replacing(folder / name)).write_bytes(content)
    for name in {_RECEIPT, *RESULTS} - files.keys():
        (folder / name).unlink(missing_ok=True)
