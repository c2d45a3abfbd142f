"""The slides that pages have shown. Routes serve only these, by key, so no address holds a path."""

from threading import Lock

from cachetools import LRUCache, cached

from tpmil.pipeline.slide.task import SlideTask
from tpmil.slides.slide import Slide
from tpmil.store.keys import key_of

_tasks: LRUCache[str, SlideTask] = LRUCache(50_000)
_lock = Lock()


def url_of(task: SlideTask) -> str:
    """Let browsers ask for this task's pictures and maps, and return the address to ask at."""
    # Browsers keep pictures of patches by number, which change when lost ones are tried again.
    outcome = task.outcome()
    key = key_of(task.key, outcome.version) if outcome and outcome.lost else task.key
    with _lock:
        _tasks[key] = task
    return f"api/{key}"


def task_of(key: str) -> SlideTask | None:
    with _lock:
        return _tasks.get(key)


# One that drops out may still be read by a request, so it is left to close itself when unused.
@cached(LRUCache(12), lambda task: task.key, Lock())
def open_for_viewing(task: SlideTask) -> Slide | None:
    """The task's slide, kept open for the tiles that will follow."""
    return task.open().__enter__()
