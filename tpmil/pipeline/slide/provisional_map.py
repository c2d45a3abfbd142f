"""The map of a slide that is still being encoded."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from scipy.spatial import KDTree

from tpmil.analysis.scoring import Analysis, analyse_bag
from tpmil.annotations.patches import ignored, without_ignored
from tpmil.features.extraction import Extraction
from tpmil.memory import return_freed_memory
from tpmil.pipeline.slide.first_look import look_in_passing
from tpmil.pipeline.slide.task import SlideTask
from tpmil.store import cache
from tpmil.store.npz_files import read_record, write_record

_FIRST_PATCHES = 8
_BY_PATCH = "scores", "patch_logits", "distances", "areas"


class ProvisionalMap:
    """Writes the map so far now and then, at a small share of the encoding's time.

    A patch that is not yet encoded shows its nearest encoded neighbour.
    """

    def __init__(self, task: SlideTask) -> None:
        self._task, self._due = task, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if not error:
            cache.discard(_path(self._task))

    def __call__(self, extraction: Extraction) -> None:
        start = time.monotonic()
        if start < self._due or extraction.encoded < _FIRST_PATCHES:
            return
        look_in_passing(self._task, extraction)
        regions = self._task.regions
        if not (bag := without_ignored(extraction.so_far(), regions)):
            return
        so_far = analyse_bag(bag, self._task.model)
        grid = extraction.grid[~ignored(regions, extraction.grid)]
        assert so_far.grid is not None
        gaps, nearest = KDTree(so_far.grid.coords).query(grid.coords)
        spread = {name: getattr(so_far, name)[nearest] for name in _BY_PATCH}
        spread["borrowed"] = gaps > 0
        with suppress(PermissionError):  # Windows cannot replace one that the server is reading.
            write_record(replace(so_far, grid=grid, **spread), _path(self._task))
        return_freed_memory()  # What this used, and before it finding the tissue and fitting int8.
        self._due = start + max(1, 30 * (time.monotonic() - start))


def provisional_of(task: SlideTask) -> Analysis | None:
    return read_record(Analysis, _path(task), remember=False)


def _path(task: SlideTask) -> Path:
    return cache.path_of("views", f"{task.key}.provisional.npz")
