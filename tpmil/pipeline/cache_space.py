"""Saying beforehand when the features of a queue will not fit in the cache."""

from collections.abc import Callable, Sequence

from tpmil.phrases import amount, counted
from tpmil.pipeline.slide.task import SlideTask
from tpmil.store import cache
from tpmil.store.keys import file_stamp

_TYPICAL_PATCHES = 20_000


def space_note(tasks: Sequence[SlideTask]) -> str:
    """For tasks without a result. The size is a guess: counting patches would open every slide."""
    return note_on_sizes(list(map(feature_bytes, tasks)), cache.limit)


def note_on_sizes(sizes: Sequence[int], limit: Callable[[], int]) -> str:
    """From each task's `feature_bytes`. The `limit` is asked for only if any are to be encoded."""
    due = list(filter(None, sizes))
    if not due or (needed := sum(due)) <= (most := limit()):
        return ""
    return (
        f"The features of {counted(len(due), 'slide')} need roughly {amount(needed)}, and the "
        f"cache may hold {amount(most)}. Results are kept, but the oldest features will be "
        "deleted, so another model would have to encode those slides again. Free some disk space, "
        "or raise TPMIL_CACHE_GB."
    )


def feature_bytes(task: SlideTask) -> int:
    if task.record.features:
        return 0
    slide_bytes = sum(size for size, *_ in file_stamp(task.record.source))
    return min(slide_bytes, _TYPICAL_PATCHES * task.model.network.mean.nbytes)
