"""Patches that are not among a slide's own: a finer map's, and those of Include regions.

They are stored in chunks apart from its features, which therefore never depend on them.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tpmil.features.bag import Bag
from tpmil.features.extraction import Extraction
from tpmil.pipeline.slide.encoding import feature_store, load_encoder
from tpmil.pipeline.slide.task import SlideTask
from tpmil.progress import Progress, ProgressCallback, subtask
from tpmil.slides.grid import PatchGrid
from tpmil.slides.slide import Slide
from tpmil.store.features import FeatureStore

# Up to fifteen times a slide's features would not fit in memory, so they come in chunks.
_CHUNK = 8192


def encode_extra(
    task: SlideTask,
    slide: Slide,
    wanted: PatchGrid,
    precision: str,
    add: Callable[[Bag], None],
    stage: str,
    progress: ProgressCallback,
) -> None:
    """`add` gets those that are stored and then those that are encoded, even if that is stopped.

    `precision` is that of the patches that they join.
    """
    recipe, options = task.model.recipe, task.options
    if options.precision == "int8" != precision:
        options = replace(options, precision="auto")
    store, missing = feature_store(slide, recipe, options, (), progress), wanted
    for bag in stored_extra(store, wanted):
        progress(Progress("Reading stored patches"))
        assert bag.grid is not None
        add(bag)
        missing = missing[bag.grid.rows_of(missing) < 0]
    for start in range(0, len(missing), _CHUNK):
        chunk = missing[start : start + _CHUNK]
        extraction = Extraction(slide, load_encoder(recipe, options, progress), grid=chunk)
        try:
            extraction.run(subtask(progress, Progress(stage, start, len(missing)), len(chunk)))
        finally:
            if extraction.encoded:
                add(extraction.so_far())
                store.save_extra(extraction.so_far())


def stored_extra(store: FeatureStore, wanted: PatchGrid) -> Iterator[Bag]:
    """Those of the wanted patches that were encoded before, each once."""
    for bag in store.extra():
        assert bag.grid is not None
        if len(due := np.flatnonzero(wanted.rows_of(bag.grid) >= 0)):
            yield bag.select(due)
            wanted = wanted[bag.grid.rows_of(wanted) < 0]
        if not wanted:
            return
