"""Encoding the shifted patches of a finer map, and keeping what the model makes of them."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tpmil.analysis.finer_map import CellLattice, FinerMap, ScoredPatches
from tpmil.analysis.scoring import Analysis, analyse_bag
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.phrases import counted
from tpmil.pipeline.slide.extra_patches import encode_extra
from tpmil.pipeline.slide.task import SlideTask
from tpmil.progress import ProgressCallback, ignore_progress
from tpmil.render.wording import NO_COORDINATES
from tpmil.slides.slide import Slide
from tpmil.store import cache
from tpmil.store.keys import file_stamp, key_of
from tpmil.store.npz_files import read_record, write_record


@dataclass(frozen=True)
class FinerJob:
    """Refines these `patches` of an analysed slide, or all of them."""

    task: SlideTask
    overlap: float = 0.5
    patches: tuple[int, ...] | None = None

    @property
    def key(self) -> str:
        """One to a slide, so that any tab can follow or cancel it."""
        return key_of("finer", self.task.key)

    def run(self, progress: ProgressCallback) -> None:
        analysis = self.task.analysis()
        if analysis is None:
            raise TPMILError("The slide must be analysed before it can have a finer map.")
        patches = None if self.patches is None else np.array(self.patches, np.intp)
        with self.task.open() as slide:
            refine(self.task, slide, analysis, self.overlap, progress, patches)


def obstacle(task: SlideTask, analysis: Analysis) -> str:
    """Why this slide cannot have a finer map, if it cannot."""
    if task.record.slide is None:
        return "This slide has a feature file, but a finer map needs its image."
    if gaps := task.model.recipe.gaps:
        return (
            f"The model’s training features did not record their {', '.join(gaps)}, so the "
            "extra patches of a finer map cannot be analysed in the same way."
        )
    return NO_COORDINATES if analysis.grid is None else ""


def refine(
    task: SlideTask,
    slide: Slide | None,
    analysis: Analysis,
    overlap: float,
    progress: ProgressCallback = ignore_progress,
    patches: NDArray[np.intp] | None = None,
) -> FinerMap:
    """Encode what these patches, or all, still lack. If it is stopped, its work is kept."""
    if reason := obstacle(task, analysis):
        raise TPMILError(f"There can be no finer map of {analysis.slide_id}. {reason}")
    assert slide and analysis.grid is not None
    lattice, known = CellLattice(analysis.grid, overlap), _known(analysis)
    missing = lattice.missing(known.grid, patches)
    if not missing:
        return lattice.finer_map(analysis, known)
    wanted = len(known.grid) + len(missing)

    def add(bag: Bag) -> None:
        nonlocal known
        known += ScoredPatches.of(analyse_bag(bag, task.model))
        with suppress(OSError):
            write_record(known[len(analysis) :], _path(analysis))

    encode_extra(task, slide, missing, analysis.precision, add, "Refining", progress)
    if lost := wanted - len(known.grid):
        raise TPMILError(
            f"Part of {slide.path.name} could not be read, so its finer map lacks "
            f"{counted(lost, 'patch')}. Copy the slide again, or retry if it is on a network."
        )
    return lattice.finer_map(analysis, known)


def stored_finer_map(analysis: Analysis, overlap: float) -> FinerMap:
    """As much of the finer map as the patches encoded so far give."""
    assert analysis.grid is not None
    return CellLattice(analysis.grid, overlap).finer_map(analysis, _known(analysis))


def shown_finer_map(analysis: Analysis, overlap: float) -> FinerMap | None:
    """The whole slide's cells as the viewer draws them, if it draws a finer map."""
    if not (overlap and analysis.grid and finer_version(analysis)):
        return None
    return CellLattice(analysis.grid, overlap).whole_map(analysis, _known(analysis))


def finer_version(analysis: Analysis) -> str | None:
    """Changes whenever `stored_finer_map` would. None until a shifted patch has been encoded."""
    stamp = file_stamp(_path(analysis))
    return key_of(stamp, len(analysis)) if stamp else None


def _known(analysis: Analysis) -> ScoredPatches:
    """The slide's own patches, and then the shifted ones of every field and overlap so far."""
    own, shifted = ScoredPatches.of(analysis), read_record(ScoredPatches, _path(analysis), False)
    return own + shifted if shifted else own


def _path(analysis: Analysis) -> Path:
    return cache.path_of("results", f"{analysis.key}.shifted.npz")
