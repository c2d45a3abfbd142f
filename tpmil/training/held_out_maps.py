"""A run's maps of its held-out slides, kept by each fold until all are scored against outlines."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tpmil.analysis.scoring import Analysis
from tpmil.cohort.members import LabelledSlide
from tpmil.evaluation.outlines import ScoredSlide, scored_slide
from tpmil.files import write_file
from tpmil.training.plan import RunPlan


def outlined(plan: RunPlan, member: LabelledSlide, analysis: Analysis) -> ScoredSlide | None:
    """None unless the slide's truth is known: by its regions, or as that of a normal slide."""
    is_clear = plan.exhaustive and member.label == plan.cohort.normal_class
    if plan.has_outlines and (
        is_clear or any(r.name in analysis.prototypes for r in member.regions)
    ):
        return scored_slide(analysis, member.regions, member.case_id)
    return None


def write_maps(slides: Iterable[ScoredSlide], path: Path) -> None:
    buffer = io.BytesIO()
    for each in slides:
        for part in each.patient, each.truth, each.distances:
            np.save(buffer, part)
    write_file(buffer.getbuffer(), path)


def read_maps(path: Path, fold: int) -> Iterator[ScoredSlide]:
    with path.open("rb") as file:
        while file.peek(1):
            yield ScoredSlide(str(np.load(file)), np.load(file), np.load(file), fold)
