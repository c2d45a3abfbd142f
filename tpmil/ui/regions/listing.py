"""The regions that a reader may see, and the classes that they can choose, for the browser."""

from collections.abc import Container, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from tpmil.analysis.opinions import same_reader
from tpmil.annotations.annotation import IGNORE, INCLUDE, Annotation, class_name, class_title
from tpmil.annotations.shapes import to_rings
from tpmil.cohort.classes import MOST_CLASSES
from tpmil.cohort.records import SlideRecord
from tpmil.model.model import NEGATIVE, Model
from tpmil.names import natural_order
from tpmil.pipeline.annotations import scan_of
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render.colours import region_colours
from tpmil.render.wording import region_area
from tpmil.store.keys import content_of
from tpmil.ui.server.served import open_for_viewing, url_of
from tpmil.ui.state import blind


def visible_regions(task: SlideTask) -> list[Annotation]:
    """Their classes are spelt as the task's model spells them."""
    known = model_classes(task.model)
    regions = blind.regions_on(task)
    spellings = {name: class_name(name, known) for name in {each.name for each in regions}}
    return [replace(each, name=spellings[each.name]) for each in regions]


def model_classes(model: Model) -> list[str]:
    """Tissue patterns have numbers, which mean nothing on another folder."""
    names = model.classes or (() if model.is_patterns else model.prototypes)
    return [name for name in names if name != NEGATIVE]


def region_classes(task: SlideTask, records: Sequence[SlideRecord]) -> list[str]:
    """The classes to choose from, in the order that gives each its colour.

    Without a model's classes, the sheet's labels come first: those are what training will look for.
    """
    own, fixed = model_classes(task.model), [NEGATIVE, IGNORE, INCLUDE, ""]
    labels = set() if task.model.classes else {record.label for record in records}
    used = [*sorted(labels, key=natural_order)[:MOST_CLASSES], *blind.region_names(task, records)]
    names = dict.fromkeys([*own, *(class_name(name, own) for name in used)])
    return [name for name in names if name not in fixed] + fixed


def offer(task: SlideTask, records: Sequence[SlideRecord]) -> dict[str, Any]:
    """What store.js needs to open the slide's regions."""
    colours = region_colours(region_classes(task, records), task.model)
    return {
        "url": url_of(task),
        "content": content_of(task.record.source),
        "classes": [
            {"name": name, "title": class_title(name), "colour": colour}
            for name, colour in colours.items()
        ],
    }


def origin_of(task: SlideTask) -> tuple[int, int]:
    slide = open_for_viewing(task)  # Its `Scan` would read the file again, for the content key.
    return (slide.bounds.x, slide.bounds.y) if slide else scan_of(None, task.record).origin


def listing(
    task: SlideTask, known_shapes: Container[str], reader: str = ""
) -> list[dict[str, Any]]:
    """Outlines are in scan pixels, and those that the browser has already are not sent again."""
    slide = open_for_viewing(task)
    origin, rows = origin_of(task), []
    for region in visible_regions(task):
        shape = blake2b(region.shape.wkb, digest_size=8).hexdigest()
        row = {
            "number": region.number,
            "name": region.name,
            "title": region.title,
            "author": region.author,
            "isMine": not region.author or same_reader(reader, region.author),
            "time": region.time.strftime("%d %b %Y, %H:%M") if region.time else "",
            "area": region_area(region, slide.mpp if slide else None),
            "shape": shape,
        }
        rows.append(
            row if shape in known_shapes else row | {"rings": to_rings(region.shape, origin)}
        )
    return rows
