"""Blind reading: the one place that decides what a reader is not sent.

A slide is hidden from a blind reader until they have saved a review of it. Pages need not know:
they get a `HiddenTask` for it, a record without its label, and no other reader's work. A page that
is not listed here does not run at all, and `make lint` refuses other ways to reviews and regions.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from tpmil.analysis.opinions import UNNAMED, Opinions, same_reader
from tpmil.annotations.annotation import Annotation
from tpmil.cohort.records import SlideRecord
from tpmil.pipeline.slide.hidden_task import HiddenTask
from tpmil.pipeline.slide.task import SlideTask
from tpmil.store.annotations import annotations_on, names_in_use  # noqa: TID251
from tpmil.store.reviews import latest_reviews, reviews_of  # noqa: TID251
from tpmil.ui.state import reader

_PAGES = ("Viewer",)


def allows_page(title: str) -> bool:
    return not reader.is_blind() or title in _PAGES


def screen_records(records: list[SlideRecord]) -> list[SlideRecord]:
    if not reader.is_blind():
        return records
    answered = opinions((record for record in records if record.label), recall=True)
    return [r if not r.label or r.source in answered else _unlabelled(r) for r in records]


def screen_warnings(warnings: list[str]) -> list[str]:
    """What is wrong with a sheet is said by quoting its labels."""
    if not (warnings and reader.is_blind()):
        return warnings
    return ["Some of this folder’s files cannot be used. The reason shows when Blind is off."]


def screen_tasks(tasks: list[SlideTask]) -> list[SlideTask]:
    if not reader.is_blind():
        return tasks
    answered, name = opinions(task.record for task in tasks), reader.name()
    return [t if t.record.source in answered else HiddenTask.of(t, name) for t in tasks]


def is_hidden(task: SlideTask) -> bool:
    return isinstance(task, HiddenTask)


def is_first_sight(task: SlideTask, name: str) -> bool:
    """Whether a review is blind. The name that it is saved under may be new to the tab."""
    return is_hidden(task) and not Opinions(tuple(reviews_of(task.record.source))).of(name)


def regions_on(task: SlideTask) -> list[Annotation]:
    return [each for each in annotations_on(task.record.source) if _may_see(task, each.author)]


def region_names(task: SlideTask, records: Iterable[SlideRecord]) -> list[str]:
    """The classes in use. Of other slides than the task's, a blind reader gets only their own."""
    used = names_in_use(record.source for record in records)
    if reader.is_blind():
        own = [name for name, author in used if same_reader(reader.name(), author)]
        return own + [each.name for each in regions_on(task)]
    return [name for name, author in used if _may_see(task, author)]


def opinions_on(task: SlideTask) -> Opinions:
    """The reviews of one slide, as they are by now."""
    reviews = reviews_of(task.record.source)
    return Opinions(tuple(each for each in reviews if _may_see(task, each.reviewer)))


def opinions(records: Iterable[SlideRecord], recall: bool = False) -> dict[Path, Opinions]:
    """Those of the slides that have reviews, and are not hidden from this tab."""
    found = latest_reviews((record.source for record in records), recall)
    if not reader.is_blind():
        return found
    name = reader.name()
    return {path: each for path, each in found.items() if each.of(name)}


def _may_see(task: SlideTask, author: str) -> bool:
    """It asks the task and not the tab, so that it holds in routes and downloads too."""
    return not isinstance(task, HiddenTask) or same_reader(task.reader, author or UNNAMED)


@lru_cache(50_000)
def _unlabelled(record: SlideRecord) -> SlideRecord:
    """Kept, because a new record must work out its name and its key again."""
    return replace(record, label="")
