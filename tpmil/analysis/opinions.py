"""What the readers of one slide hold it to be. No reader's review ever replaces another's."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from unicodedata import category

from tpmil.analysis.review import Review
from tpmil.names import name_key

UNNAMED = "Not named"
"""Who wrote the reviews that 0.1.0 saved with no name. A reader can answer under it."""


@dataclass(frozen=True)
class Opinions:
    """`reviews` are all those of the slide, newest first."""

    reviews: tuple[Review, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.reviews)

    @cached_property
    def latest(self) -> tuple[Review, ...]:
        """Each reader's latest review, newest first."""
        by_reader: dict[str, Review] = {}
        for review in self.reviews:
            by_reader.setdefault(_reader_key(reader_of(review)), review)
        return tuple(by_reader.values())

    @property
    def earlier(self) -> list[Review]:
        return [each for each in self.reviews if not self.counts(each)]

    def counts(self, review: Review) -> bool:
        return self.of(reader_of(review)) is review

    def of(self, reader: str) -> Review | None:
        return next((each for each in self.latest if same_reader(reader, reader_of(each))), None)

    @cached_property
    def labels(self) -> list[str]:
        """The classes that readers give, each once. A reader who is unsure disputes nothing."""
        given = {name_key(each.label): each.label for each in self.latest if each.label}
        return [given[key] for key in sorted(given)]

    @property
    def is_disputed(self) -> bool:
        return len(self.labels) > 1

    @property
    def label(self) -> str:
        """Empty while the readers disagree, or all are unsure."""
        return self.labels[0] if len(self.labels) == 1 else ""

    @property
    def standing(self) -> Review | None:
        """The newest review that says what all the readers do. There is none in a dispute."""
        if self.is_disputed:
            return None
        return next((each for each in self.latest if bool(each.label) == bool(self.label)), None)

    @property
    def summary(self) -> str:
        return "; ".join(f"{reader_of(each)}: {each.label or 'unsure'}" for each in self.latest)


def reader_of(review: Review) -> str:
    return review.reviewer.strip() or UNNAMED


def same_reader(one: str, other: str) -> bool:
    """Capitals, spaces and punctuation aside. Someone who has given no name yet is nobody."""
    return bool(one.strip()) and _reader_key(one) == _reader_key(other)


@lru_cache(1024)
def _reader_key(name: str) -> str:
    """Accents count: taking two people for one would hide their disagreement."""
    key = name_key(name)
    return "".join(letter for letter in key if category(letter)[0] not in "PZ") or key
