"""Saying beforehand when the features of a queue will not fit in the cache."""

from collections.abc import Sequence

from cachetools.func import ttl_cache

from tpmil.phrases import amount, counted
from tpmil.pipeline.task import SlideTask
from tpmil.store import cache
from tpmil.store.keys import file_stamp

_TYPICAL_PATCHES = 20_000

_limit = ttl_cache(1, 10)(cache.limit)  # The worklist asks every two seconds.


def space_note(tasks: Sequence[SlideTask]) -> str:
    """For tasks without a result. The size is a guess: counting patches would open every slide."""
    due = [task for task in tasks if not task.record.features]
    needed = sum(map(_feature_bytes, due))
    if not due or needed <= _limit():
        return ""
    return (
        f"The features of {counted(len(due), 'slide')} need roughly {amount(needed)}, and the "
        f"cache may hold {amount(_limit())}. Results are kept, but the oldest features will be "
        "deleted, so another model would have to encode those slides again. Free some disk space, "
        "or raise TPMIL_CACHE_GB."
    )


def _feature_bytes(task: SlideTask) -> int:
    slide_bytes = sum(size for size, *_ in file_stamp(task.record.source))
    return min(slide_bytes, _TYPICAL_PATCHES * task.model.network.mean.nbytes)
