"""A region of a slide, and what a person has said that it is."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

from shapely import MultiPolygon

from tpmil.model.model import NEGATIVE
from tpmil.names import loose_key

IGNORE = "Ignore*"
"""QuPath's own name. The region's patches are left out of everything."""
INCLUDE = "Include*"
"""The region's patches are analysed, even those that were taken for glass or ink."""
_TITLES = {NEGATIVE: "Other tissue", IGNORE: "Ignore", INCLUDE: "Include", "": "No class"}


@dataclass(frozen=True)
class Annotation:
    """`shape` is in level-0 pixels, and comes from `tpmil.annotations.shapes`.

    `name` is its class: a model's, NEGATIVE, IGNORE, INCLUDE, any other, or "" until it has one.
    `number` counts from 1 on each slide. `time` is that of its last change, where it is known.
    """

    shape: MultiPolygon
    name: str = ""
    number: int = 0
    author: str = ""
    time: datetime | None = None

    @property
    def title(self) -> str:
        """Its class as a reader sees it."""
        return class_title(self.name)

    @property
    def is_mark(self) -> bool:
        """Whether it says what tissue is there."""
        return bool(self.name) and not self.changes_result

    @property
    def changes_result(self) -> bool:
        return self.name in (IGNORE, INCLUDE)

    def area(self, mpp: float) -> float:
        """In mm², without its holes."""
        return self.shape.area * (mpp / 1000) ** 2


def class_title(name: str) -> str:
    return _TITLES.get(name, name)


def identity_of(annotations: Iterable[Annotation]) -> list[tuple[str, str]]:
    """Their classes and shapes in any order, for a key. Shapely cuts a shape's `repr` short."""
    return sorted({(each.name, sha256(each.shape.wkb).hexdigest()) for each in annotations})


def class_name(text: str, known: Iterable[str] = ()) -> str:
    """The name that is stored for a class as it was typed, or as another program wrote it."""
    text, known = " ".join(text.split()), list(known)
    # "Negative" may be a receptor's status, which only the known classes can tell.
    if text in known or (text == "Negative" and not known):
        return text
    meant = {_key(spelling): name for name, title in _TITLES.items() for spelling in (name, title)}
    return ({_key(name): name for name in known} | meant).get(_key(text), text)


def prototype_name(text: str, classes: Iterable[str], normal_class: str | None = None) -> str:
    """Like `class_name`, but the normal class is NEGATIVE, as it is among a model's prototypes."""
    name = class_name(text, classes)
    return NEGATIVE if name == normal_class else name


def _key(name: str) -> str:
    """QuPath's class is "Tumor", however a sheet spells it."""
    return loose_key(name.strip()).replace("tumour", "tumor")
