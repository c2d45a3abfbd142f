"""What a file of annotations must know of its slide, and what is read from such a file."""

from collections import Counter
from dataclasses import dataclass, field

from tpmil.annotations.annotation import Annotation
from tpmil.errors import TPMILError
from tpmil.slides.identity import content_key
from tpmil.slides.slide import Slide

MAX_REGIONS = 10_000


@dataclass(frozen=True)
class Scan:
    """`origin` and `size` are those of the scanned area, and `key` is the slide's content key.

    A slide that is known only by its features may have neither size nor key.
    """

    slide_id: str
    origin: tuple[int, int] = (0, 0)
    size: tuple[int, int] | None = None
    key: str = ""

    @classmethod
    def of(cls, slide: Slide) -> "Scan":
        area = slide.bounds
        return cls(slide.id, (area.x, area.y), (area.width, area.height), content_key(slide.path))


@dataclass(frozen=True)
class Contents:
    """A file's regions, how many objects of each other kind it has, and whose it says they are."""

    annotations: list[Annotation] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    drawn_on: Scan | None = None


def check_count(regions: int) -> None:
    if regions > MAX_REGIONS:
        raise TPMILError(f"It has {regions:,} regions, and the limit is {MAX_REGIONS:,}.")
