"""Finding a folder's tissue patterns, from a few patches of a few of its slides."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tpmil.annotations.patches import without_ignored
from tpmil.errors import DeviceError, TPMILError, explain
from tpmil.features.bag import Bag
from tpmil.features.files import read_bag
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.files import data_dir, replacing
from tpmil.jobs.job import attempt
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.model.model import MAP_TITLES, PATTERNS, Model
from tpmil.model.patterns import cluster_patches, no_patterns_yet
from tpmil.model.run import Run, Scorer
from tpmil.pipeline.slide.analyse import AnalyseJob, is_encoded
from tpmil.pipeline.slide.encoding import encode_slide, load_encoder
from tpmil.pipeline.slide.task import SlideTask
from tpmil.progress import Progress, ProgressCallback, ignore_progress, subtask
from tpmil.store.keys import key_of
from tpmil.subsets import even_rows


@dataclass(frozen=True)
class SampleSize:
    """So many `patches` in all, shared equally among so many `slides`."""

    slides: int
    patches: int


QUICK = SampleSize(3, 144)
"""For a reader who has just opened a folder, and is waiting. Twice as many gain about a point."""
WIDE = SampleSize(32, 4096)
"""On request, and for feature files, which need no encoding."""
_TRIES = 3  # For each slide that is wanted. Only a folder with no usable slide is read to its end.
_STAGE = "Finding the tissue patterns"


def patterns_folder() -> Path:
    """Not in the cache, which is trimmed: patterns that were found again would be other ones."""
    return data_dir() / "patterns"


def patterns_path(slides: Path, features: Path | None) -> Path:
    """It depends on the folders and not on what they hold, so a new slide changes nothing."""
    key = key_of(*(str(folder.resolve()) for folder in (slides, features) if folder))
    return patterns_folder() / f"{key}.safetensors"


def stored_patterns(path: Path) -> Run:
    """Its model is pending while the file is missing or damaged."""
    model = no_patterns_yet()
    with suppress(TPMILError, OSError):
        model = read_checkpoint(path)
    return Run(path, replace(model, name=MAP_TITLES[PATTERNS]))


@dataclass(frozen=True)
class FindPatternsJob:
    """`tasks` are a folder's slides under its patterns, and the sample starts with the first.

    With `again`, patterns that exist are replaced by those of a wider sample.
    """

    tasks: tuple[SlideTask, ...]
    again: bool = False

    @property
    def key(self) -> str:
        """Another slide or a corrected scale is a new try, where the last one has failed."""
        first = self.tasks[0]
        return key_of(PATTERNS, first.model_path, self.again or first.key)

    def run(self, progress: ProgressCallback) -> None:
        path = self.tasks[0].model_path
        if not (self.again or stored_patterns(path).model.is_pending):
            return
        # Ready-made features decide the recipe, which need not be the default one.
        given = [task for task in self.tasks if task.record.features]
        if not given:  # Now, so that its failure is not blamed on one slide after another.
            load_encoder(DEFAULT_RECIPE, self.tasks[0].options, progress)
        bags = _samples(given or self.tasks, WIDE if given or self.again else QUICK, progress)
        with replacing(path) as draft:
            write_checkpoint(cluster_patches([bag.features for bag in bags], bags[0].recipe), draft)
            _carry_results_over(self.tasks, read_checkpoint(draft), progress)


def _samples(tasks: Sequence[SlideTask], size: SampleSize, progress: ProgressCallback) -> list[Bag]:
    """From slides that are spread through the folder. One that cannot be used gives up its turn."""
    wanted = min(size.slides, len(tasks))
    found: dict[SlideTask, Bag] = {}
    reasons = []
    # Steps of the golden ratio leave no large gap, however few of them are taken.
    order = np.argsort(np.arange(len(tasks)) * (1 + math.sqrt(5)) / 2 % 1, kind="stable")
    for tried, task in enumerate(tasks[number] for number in order):
        if len(found) == wanted or (found and tried >= _TRIES * wanted):
            break
        step = subtask(progress, Progress(_STAGE, len(found), wanted))
        try:
            bag = _sample(task, size.patches // wanted, step)
        except DeviceError:
            raise
        except (TPMILError, OSError) as error:
            reasons.append(explain(error))
            continue
        if _is_made_like(bag, next(iter(found.values()), bag)):
            found[task] = bag
    if not found:
        raise TPMILError(f"No slide here can be used to find tissue patterns. {reasons[0]}")
    if len(found) < wanted:  # The others make up for those that are missing.
        return _samples(list(found), size, progress)
    return list(found.values())


def _sample(task: SlideTask, patches: int, progress: ProgressCallback) -> Bag:
    progress(Progress())
    if not task.record.features:
        with task.open() as slide:
            assert slide
            where = task.options, task.folders
            bag = encode_slide(slide, DEFAULT_RECIPE, *where, progress, sample=patches)
    else:
        bag = read_bag(task.record.features)
    if not (bag := without_ignored(bag, task.regions)):
        raise TPMILError(f"Ignore regions leave too little tissue on {task.record.name}.")
    return Bag(bag.slide_id, bag.features[even_rows(len(bag), patches)], recipe=bag.recipe)


def _is_made_like(bag: Bag, first: Bag) -> bool:
    same_width = bag.features.shape[1] == first.features.shape[1]
    return same_width and not bag.recipe.conflicts(first.recipe)


def _carry_results_over(tasks: Sequence[SlideTask], new: Model, progress: ProgressCallback) -> None:
    """A slide that had a map gets one of the new patterns, unless it must be encoded for that."""
    analysed = [task for task in tasks if (outcome := task.outcome()) and outcome.patches]
    for done, task in enumerate(analysed):
        progress(Progress("Drawing the maps again", done, len(analysed)))
        with suppress(TPMILError, OSError):  # Its own analysis will say what is wrong.
            if task.record.features or is_encoded(task):
                attempt(AnalyseJob(replace(task, scorer=Scorer(new))), ignore_progress)
