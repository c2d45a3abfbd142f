"""The changes that a browser can ask for. Each one gives the change that would undo it."""

from dataclasses import dataclass, replace
from threading import Lock
from typing import Any
from uuid import uuid4

import numpy as np
from cachetools import TTLCache
from shapely import MultiPolygon

from tpmil.analysis.opinions import same_reader
from tpmil.annotations.annotation import Annotation, class_name
from tpmil.annotations.shapes import from_rings, of_patches, tidy, to_rings
from tpmil.errors import TPMILError
from tpmil.pipeline.slide.task import SlideTask
from tpmil.store import annotations as store
from tpmil.ui.regions.listing import model_classes, origin_of, visible_regions
from tpmil.ui.state.history import history

_LONGEST_NAME = 200
# Files that have been read, while their readers say what the classes mean.
_uploads: TTLCache[str, tuple[str, list[Annotation]]] = TTLCache(8, ttl=3600)
_lock = Lock()


class NotSaved(TPMILError):
    """The change is sound and the store has failed, so the browser should send it again."""


@dataclass(frozen=True)
class Change:
    """`numbers` are those of the regions that it changed."""

    numbers: list[int]
    undo: dict[str, Any] | None = None


def apply(task: SlideTask, sent: object) -> Change:
    """Outlines come as `rings` in scan pixels, and `patches` as rows of the task's analysis."""
    change = _carry_out(task, sent)
    history().note_visit(task.record.key)  # Worklists then read its row again.
    return change


def _carry_out(task: SlideTask, sent: object) -> Change:
    source = task.record.source
    match sent:
        case {"action": "list"}:
            return Change([])
        case {"action": "add", "name": str(name), "author": str(author), "rings": list(rings)}:
            return _add(task, [Annotation(_shape(task, rings), name, author=author)])
        case {"action": "add", "name": str(name), "author": str(author), "patches": list(rows)}:
            return _add(task, [Annotation(_shape_of_patches(task, rows), name, author=author)])
        case {"action": "import", "upload": str(key), "names": dict(names), "author": str(author)}:
            return _add(task, _imported(task, key, names, author))
        case {"action": "delete", "numbers": list(asked)}:
            numbers = [each.number for each in visible_regions(task) if each.number in asked]
            store.delete_annotations(source, numbers)
            return Change(numbers, {"action": "restore", "numbers": numbers})
        case {"action": "restore", "numbers": list(asked)} if _are_counts(asked):
            store.restore_annotations(source, asked)
            return Change(asked, {"action": "delete", "numbers": asked})
        case {"action": "edit", "number": int(number), "name": str(name), "author": str(author)}:
            old = _region(task, number)
            store.edit_annotation(source, number, _signed(old, author), name=_class(task, name))
            return Change([number], {"action": "edit", "number": number, "name": old.name})
        case {
            "action": "edit" | "plus" | "minus" | "toggle" as action,
            "number": int(number),
            "rings": list(rings),
            "author": str(author),
        }:
            return _reshape(task, _region(task, number), action, _shape(task, rings), author)
    raise TPMILError("This is not a change that a region can have.")


def _add(task: SlideTask, regions: list[Annotation]) -> Change:
    names = {name: _class(task, name) for name in {each.name for each in regions}}
    named = [replace(each, name=names[each.name], author=_checked(each.author)) for each in regions]
    try:
        numbers = [each.number for each in store.add_annotations(task.record.source, named)]
    except TPMILError as error:
        raise NotSaved(error.message) from error
    return Change(numbers, {"action": "delete", "numbers": numbers} if numbers else None)


def _shape_of_patches(task: SlideTask, rows: list[int]) -> MultiPolygon:
    analysis, name = task.analysis(), task.record.name
    if analysis is None or analysis.grid is None:
        raise TPMILError(f"It is not known where the patches of {name} lie.")
    if not (rows and _are_counts(rows) and max(rows) < len(analysis)):
        raise TPMILError(f"No patch of {name} was chosen.")
    return of_patches(analysis.grid[np.unique(rows)])


def hold_upload(task: SlideTask, regions: list[Annotation]) -> str:
    """Returns the key by which they can be imported."""
    with _lock:
        _uploads[key := uuid4().hex] = task.record.key, regions
    return key


def _imported(task: SlideTask, key: str, names: dict[str, Any], author: str) -> list[Annotation]:
    """`names` renames classes, and leaves out those that it has None for."""
    with _lock:
        slide, regions = _uploads.get(key, (None, []))
    if slide != task.record.key:
        raise TPMILError("The import has timed out. Choose the file again.")
    return [
        # One that TPMIL exported has a time, and stays nobody's if it has no author.
        replace(each, name=name, author=each.author or ("" if each.time else author))
        for each in regions
        if isinstance(name := names.get(each.name, each.name), str)
    ]


def _reshape(
    task: SlideTask, old: Annotation, action: str, drawn: MultiPolygon, author: str
) -> Change:
    source, number = task.record.source, old.number
    if action == "toggle":
        action = "minus" if (old.shape & drawn).area > drawn.area / 2 else "plus"
    if action != "edit":
        drawn = tidy(old.shape | drawn if action == "plus" else old.shape - drawn)
    if not drawn:
        return apply(task, {"action": "delete", "numbers": [number]})
    store.edit_annotation(source, number, _signed(old, author), shape=drawn)
    rings = to_rings(old.shape, origin_of(task))
    return Change([number], {"action": "edit", "number": number, "rings": rings})


def _shape(task: SlideTask, rings: list[Any]) -> MultiPolygon:
    shape = all(isinstance(part, list) for part in rings) and from_rings(rings, origin_of(task))
    if not shape:
        raise TPMILError("The outline encloses nothing, so it was not saved.")
    return shape


def _region(task: SlideTask, number: int) -> Annotation:
    for region in visible_regions(task):
        if region.number == number:
            return region
    raise TPMILError(f"Region {number} has been deleted.")


def _class(task: SlideTask, typed: str) -> str:
    return class_name(_checked(typed), model_classes(task.model))


def _signed(region: Annotation, author: str) -> str:
    """The store wants the name as the region spells it."""
    return region.author if same_reader(author, region.author) else _checked(author)


def _checked(name: str) -> str:
    if len(name) > _LONGEST_NAME:
        raise TPMILError(f"A name can have at most {_LONGEST_NAME} characters.")
    return name.encode(errors="replace").decode()  # JSON can hold half of a character.


def _are_counts(values: list[Any]) -> bool:
    return all(isinstance(each, int) and 0 <= each < 2**31 for each in values)
