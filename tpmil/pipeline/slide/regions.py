"""A slide's patches as its Ignore and Include regions leave them."""

from dataclasses import dataclass, replace

from tpmil.annotations.annotation import INCLUDE
from tpmil.annotations.patches import ignored, included, too_narrow, without_ignored
from tpmil.errors import NoTissue
from tpmil.features.bag import Bag, joined
from tpmil.features.patches import side_of
from tpmil.phrases import counted
from tpmil.pipeline.slide.extra_patches import encode_extra
from tpmil.pipeline.slide.task import SlideTask
from tpmil.progress import ProgressCallback
from tpmil.slides.slide import Slide

_NO_PLACES = (
    "The Ignore and Include regions are not applied, because the feature file does not record "
    "where each patch lies on the slide."
)
_NO_PIXELS = (
    "The Include regions are not applied. Adding tissue needs the slide’s own image, and features "
    "that TPMIL extracted from it."
)
_TOO_NARROW = (
    "Nothing is left out by {}. A patch is left out only if over half of it is covered, so draw "
    "more widely."
)


@dataclass(frozen=True)
class Corrected:
    """The patches to score, how many regions took out and put in, and why some could not."""

    bag: Bag
    ignored: int = 0
    included: int = 0
    note: str = ""


def apply_regions(
    task: SlideTask, slide: Slide | None, found: Bag | None, progress: ProgressCallback
) -> Corrected:
    """`found` is all the tissue that was found, if any. Only patches that it lacks are encoded."""
    if found and found.grid is None:
        return Corrected(found, note=_NO_PLACES * bool(task.regions))
    kept = without_ignored(found, task.regions) if found else None
    parts, lost, note = [kept] if kept else [], 0, ""
    if includes_tissue(task):
        if slide and not task.model.recipe.gaps and (found is None or found.slide_key):
            lost = _add_included(task, slide, found, parts, progress)
        else:
            note = _NO_PIXELS
    if not parts:
        reason = "all of it lies in Ignore regions" if found else "none was found or included"
        raise NoTissue(f"There is no tissue to analyse on {task.record.name}: {reason}.")
    bag = replace(joined(parts), lost=lost + (found.lost if found else 0))
    before, after = len(found or ()), len(kept or ())
    if found and found.grid and (idle := too_narrow(task.regions, found.grid)):
        note = f"{note} {_TOO_NARROW.format(counted(idle, 'Ignore region'))}".strip()
    return Corrected(bag, before - after, len(bag) - after, note)


def includes_tissue(task: SlideTask) -> bool:
    return any(each.name == INCLUDE for each in task.regions)


def _add_included(
    task: SlideTask, slide: Slide, found: Bag | None, parts: list[Bag], progress: ProgressCallback
) -> int:
    """Add the patches of Include regions to `parts`, and count those that cannot be read."""
    own = found.grid if found else None
    side = own.size if own else side_of(slide, task.model.recipe)
    wanted = included(task.regions, slide.bounds, side)
    wanted = wanted[own.rows_of(wanted) < 0] if own else wanted
    wanted, before = wanted[~ignored(task.regions, wanted)], sum(map(len, parts))
    if wanted:
        precision = found.precision if found else ""
        encode_extra(task, slide, wanted, precision, parts.append, "Analysing", progress)
    return before + len(wanted) - sum(map(len, parts))
