"""`predict` with annotations: how well its maps agree with them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tpmil.analysis.outcome import Outcome
from tpmil.annotations.annotation import Annotation
from tpmil.annotations.patches import misplaced
from tpmil.evaluation.outlines import (
    SKIP,
    ScoredSlide,
    outline_metrics,
    outlines_are_exhaustive,
    patch_truth,
)
from tpmil.evaluation.summary import outline_lines
from tpmil.model.model import NEGATIVE
from tpmil.model.run import Scorer
from tpmil.names import barcode_patient, name_key
from tpmil.phrases import counted, listed
from tpmil.pipeline.annotations import CohortAnnotations
from tpmil.pipeline.prediction.job import PATCHES
from tpmil.pipeline.prediction.validation import training_patients
from tpmil.pipeline.slide.task import SlideTask
from tpmil.slides.grid import PatchGrid
from tpmil.store.features import header_of
from tpmil.store.keys import content_of
from tpmil.tables import read_table

_TO_SKIP = f"To score only the marked patches, pass --unmarked {SKIP}."
_TO_COUNT = f"To count unmarked patches as other tissue, pass --unmarked {NEGATIVE}."


def score_outlines(
    tasks: Sequence[SlideTask],
    outcomes: Sequence[Outcome],
    found: CohortAnnotations,
    unmarked: str,
    out: Path,
) -> tuple[dict[str, Any], list[str]]:
    """The entry `by_patch` if there can be one, and the lines that sum it up."""
    model = tasks[0].model
    if not model.prototypes:
        return {}, ["The model has no prototypes, so it has no map to score against the regions."]
    exhaustive = outlines_are_exhaustive(found.regions.values(), unmarked)
    slides, scorers = [], []
    left_out: dict[str, list[str]] = {}
    for task, outcome in zip(tasks, outcomes, strict=True):
        record, regions = task.record, found.regions.get(task.record.source, ())
        if not _counts(task, regions, record.source in found.files, exhaustive):
            continue
        # From the results and not the cache, which a cluster's workers need not share.
        table = read_table(out / record.slide_id / PATCHES) if outcome.patches else None
        if table is None:
            reason = "that could not be analysed"
        elif (grid := _grid(table)) is None:
            reason = "whose features do not say where their patches lie"
        elif misplaced(regions, grid):
            reason = "whose regions mostly miss the tissue, as if drawn on another slide"
        else:
            known = record.case_id or barcode_patient(record.slide_id) or task.scorer.patient
            patient = name_key(known) or record.name
            truth = patch_truth(regions, grid, model.prototypes)
            distances = table[[f"d_{name}" for name in model.prototypes]].to_numpy(np.float32)
            slides.append(ScoredSlide(patient, truth, distances, task.scorer.fold))
            scorers.append(_scorer(task))
            continue
        left_out.setdefault(reason, []).append(record.name)
    metrics = outline_metrics(slides, model.prototypes, exhaustive)
    notes = [
        f"The scores by patch leave out {counted(len(names), 'slide')} {reason}: {listed(names)}."
        for reason, names in left_out.items()
    ]
    nothing = "No patch lies in a region of one of the model's classes, so no map was scored."
    if not metrics:
        return {}, [*notes, nothing]
    lines = outline_lines(metrics)
    if unmarked == "auto" and NEGATIVE in model.prototypes:
        lines.append(_TO_SKIP if exhaustive else _TO_COUNT)
    return metrics | {"training_patients": training_patients(scorers)}, lines + notes


def _counts(
    task: SlideTask, regions: Sequence[Annotation], has_file: bool, exhaustive: bool
) -> bool:
    """Exhaustive outlines make a slide that has none all other tissue, which must be believable."""
    names = {each.name for each in regions}.intersection(task.model.prototypes)
    if not exhaustive or names - {NEGATIVE}:
        return bool(names)
    if task.record.label:  # CAMELYON's normal slides have no file.
        return task.record.label == task.model.normal_class
    return bool(names) or (has_file and all(each.changes_result for each in regions))


def _scorer(task: SlideTask) -> Scorer:
    """A taught model has no folds, so it scores even the slides that taught it."""
    if not task.model.taught_on:
        return task.scorer
    keys = {content_of(path) for path in (task.record.slide, task.record.features) if path}
    if header := header_of(task.record.features):
        keys.add(header.slide_key)
    return Scorer(task.model, saw_patient=not keys.isdisjoint(task.model.taught_on))


def _grid(patches: pd.DataFrame) -> PatchGrid | None:
    if patches.x.isna().any():
        return None
    return PatchGrid(patches[["x", "y"]].to_numpy(np.int64), int(patches["size"][0]))
