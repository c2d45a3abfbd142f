"""Taking a slide's first look, and keeping it until there is a result to take its place.

It is stored apart from results, so nothing that exports, counts or reviews those can meet it.
"""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from tpmil import versions
from tpmil.analysis.first_look import PATCHES, SMALL, FirstLook, gives_first_looks, judge_sample
from tpmil.analysis.scoring import analyse_bag
from tpmil.annotations.patches import without_ignored
from tpmil.errors import NoScale, TooCoarse
from tpmil.features.bag import Bag
from tpmil.features.extraction import Extraction
from tpmil.features.patches import most_patches
from tpmil.files import write_json
from tpmil.pipeline.slide.encoding import encode_slide, feature_store
from tpmil.pipeline.slide.task import SlideTask
from tpmil.progress import Progress, ProgressCallback
from tpmil.slides.slide import Slide
from tpmil.store import cache
from tpmil.store.keys import key_of
from tpmil.store.npz_files import read_or_discard


def may_get_first_look(task: SlideTask, slide: Slide | None = None) -> bool:
    """Whether there is encoding to wait for. A `slide` can be too small to hold enough tissue."""
    if task.record.features or task.refusal or not gives_first_looks(task.model):
        return False
    if slide and not task.model.recipe.gaps:
        with suppress(NoScale, TooCoarse):  # The analysis will say so.
            return most_patches(slide, task.model.recipe) > SMALL
    return True


def take_first_look(task: SlideTask, slide: Slide, progress: ProgressCallback) -> bool:
    """Encode and judge a sample. False if the slide is better just analysed."""
    if not may_get_first_look(task, slide):
        return False

    def report(step: Progress) -> None:
        progress(replace(step, stage="Taking a first look") if step.stage == "Analysing" else step)

    encoding = slide, task.model.recipe, task.options, task.folders, report
    if feature_store(*encoding).has_whole_slide():
        return False
    return _save(task, encode_slide(*encoding, sample=PATCHES))


def look_in_passing(task: SlideTask, extraction: Extraction) -> None:
    """A slide that is analysed at once begins with the same sample, and gets its look for free."""
    so_far, grid = extraction.so_far(), extraction.grid
    is_due = len(so_far) >= PATCHES and may_get_first_look(task)
    # A slide that is analysed again keeps showing the result that it has.
    if is_due and not (first_look_of(task) or task.outcome()):
        assert so_far.grid
        rows = so_far.grid.rows_of(grid[grid.sample(PATCHES)])
        if (rows < 0).sum() <= min(so_far.lost, len(rows) - 1):
            _save(task, replace(so_far.select(rows[rows >= 0]), sampled_from=len(grid)))


def first_look_of(task: SlideTask) -> FirstLook | None:
    """It reads no slide, since a worklist asks for every row."""
    path = _path(task)
    return read_or_discard(lambda: FirstLook(**json.loads(path.read_bytes())), path)


def discard_first_look(task: SlideTask) -> None:
    cache.discard(_path(task))


def _save(task: SlideTask, sample: Bag) -> bool:
    sample = without_ignored(sample, task.regions)
    if is_large := sample.sampled_from > SMALL and len(sample) > 0:
        look = judge_sample(analyse_bag(sample, task.model), task.model)
        write_json(asdict(look), _path(task), durable=False)
    return is_large


def _path(task: SlideTask) -> Path:
    """Switching Fast on or off changes a task's key, and must not undo a worklist's first looks."""
    if task.options.precision == "int8":
        task = replace(task, options=replace(task.options, precision="auto"))
    key = key_of(task.key, versions.TISSUE, versions.ENCODING, versions.SCORING)
    return cache.path_of("results", f"{key}.first-look.json")
