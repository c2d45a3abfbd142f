"""From a task to its stored result. The app, the commands and Python all come through here."""

import math
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from tpmil.analysis.first_look import FirstLook, means_no_tumour
from tpmil.analysis.outcome import Outcome
from tpmil.analysis.scoring import Analysis, analyse_bag
from tpmil.errors import NoScale, NoTissue, TooCoarse, TPMILError
from tpmil.features.bag import Bag
from tpmil.features.files import read_bag
from tpmil.features.matching import is_made_from
from tpmil.features.patches import side_of
from tpmil.pipeline.slide.encoding import Preview, encode_slide, feature_store
from tpmil.pipeline.slide.first_look import (
    discard_first_look,
    first_look_of,
    may_get_first_look,
    take_first_look,
)
from tpmil.pipeline.slide.provisional_map import ProvisionalMap
from tpmil.pipeline.slide.regions import apply_regions, includes_tissue
from tpmil.pipeline.slide.task import SlideTask
from tpmil.progress import ProgressCallback, ignore_progress
from tpmil.slides.scale import TOLERANCE
from tpmil.slides.slide import Slide
from tpmil.store.keys import key_of
from tpmil.store.results import save_outcome, save_result

_OUTCOMES = NoTissue, NoScale, TooCoarse


@dataclass(frozen=True)
class AnalyseJob:
    """Analyse a slide for the app, which reads the result from the store.

    With `again`, a stored result is replaced: lost patches are tried, and features are restored.
    Jobs of a lower `rank` go first.
    """

    task: SlideTask
    again: bool = False
    rank: float = 0

    @property
    def key(self) -> str:
        return self.task.key

    def run(self, progress: ProgressCallback) -> None:
        if self.again or not self.task.outcome():
            with self.task.open() as slide, ProvisionalMap(self.task) as preview:
                analyse_slide(self.task, slide, progress, preview)


class FirstLookJob(AnalyseJob):
    """The first of a slide's two turns in the queue. A small slide needs no second."""

    def run(self, progress: ProgressCallback) -> None:
        if not self.task.outcome():
            # The analysis meets these errors again, and stores them as the slide's outcome.
            with suppress(*_OUTCOMES), self.task.open() as slide:
                if slide and take_first_look(self.task, slide, progress):
                    return
        super().run(progress)


def worklist_job(task: SlideTask) -> AnalyseJob:
    return job_after(task, first_look_of(task))


def job_after(task: SlideTask, look: FirstLook | None) -> AnalyseJob:
    """Every slide has its first look before any is completed, and the uncertain are next."""
    if not may_get_first_look(task):
        return AnalyseJob(task)
    return AnalyseJob(task, rank=1 + look.certainty) if look else FirstLookJob(task)


def job_after_first_look(task: SlideTask) -> AnalyseJob | None:
    """The job that follows the slide's first look, if it has had one."""
    look = first_look_of(task)
    return job_after(task, look) if look else None


def analyse_slide(
    task: SlideTask,
    slide: Slide | None,
    progress: ProgressCallback = ignore_progress,
    preview: Preview | None = None,
) -> tuple[Analysis, Bag]:
    """Get the slide's features, score them, and store the result.

    A caller that wants a `preview` reads the store, so for it a failure to store is an error.
    """
    if task.refusal:
        raise TPMILError(task.refusal)
    # Taken first, so that a slide that is replaced meanwhile does not inherit this result.
    identity = task.identity()
    saving = nullcontext() if preview else suppress(OSError)
    try:
        corrected = apply_regions(task, slide, _tissue(task, slide, progress, preview), progress)
    except _OUTCOMES as error:
        with saving:
            save_outcome(key_of(identity, ""), Outcome.of_error(error))
        raise
    bag, notes = corrected.bag, (task.scorer.note, slide.scale_note if slide else "")
    analysis = replace(
        analyse_bag(bag, task.model, (*notes, corrected.note)),
        key=key_of(identity, "" if task.record.features else bag.precision),
        ignored=corrected.ignored,
        included=corrected.included,
    )
    _refuse_normal_sample(analysis, task)
    with saving:
        save_result(analysis, bag)
        discard_first_look(task)
    return analysis, bag


def _tissue(
    task: SlideTask, slide: Slide | None, progress: ProgressCallback, preview: Preview | None
) -> Bag | None:
    """Ignored patches are among them, so that deleting their region encodes nothing either."""
    if task.record.features:
        return given_features(task, slide)
    assert slide
    recipe = task.model.recipe
    with suppress(NoTissue) if includes_tissue(task) else nullcontext():
        return encode_slide(slide, recipe, task.options, task.folders, progress, preview=preview)
    return None


def _refuse_normal_sample(analysis: Analysis, task: SlideTask) -> None:
    """Its probabilities are withheld too, or they would make its patient normal."""
    model = task.model
    is_doubtful = analysis.sampled_from and model.gives_verdict
    if is_doubtful and means_no_tumour(analysis.likeliest, model):
        raise TPMILError(
            f"The features of {analysis.slide_id} are a sample, of {len(analysis):,} of its "
            f"{analysis.sampled_from:,} patches. That is not enough for a result, because a sample "
            "can miss a small deposit of tumour. Analyse the slide itself, or extract all of it."
        )


def is_encoded(task: SlideTask) -> bool:
    """Whether the features of all its slide's tissue are stored."""
    with task.open() as slide:
        assert slide
        store = feature_store(slide, task.model.recipe, task.options, task.folders, ignore_progress)
        return store.has_whole_slide()


def given_features(task: SlideTask, slide: Slide | None) -> Bag:
    """The task's feature file, which must be of this very slide at its present scale."""
    path = task.record.features
    assert path
    bag = read_bag(path, slide.mpp if slide else task.fallback_mpp)
    if slide is None:
        return bag
    if not is_made_from(bag, slide):
        raise TPMILError(
            f"{path.name} was made from another scan than {slide.path.name}, or from this one "
            "before it was changed. Extract it again, or use no features."
        )
    if slide.mpp and bag.slide_key and bag.grid and bag.recipe.mpp and bag.recipe.patch_size:
        side = side_of(slide, bag.recipe)
        if not math.isclose(bag.grid.size, side, rel_tol=TOLERANCE):
            raise TPMILError(
                f"{path.name} was made at another scale than the {slide.mpp:.4g} µm/px that "
                f"{slide.path.name} has now. Correct the scale, or extract the slide again."
            )
    # Other tools' feature files do not say that a slide was drawn.
    return replace(bag, slide_id=slide.id, synthetic=bag.synthetic or slide.synthetic)
