"""What a reader has done to a slide in this tab and not yet saved."""

import uuid
from dataclasses import dataclass, field

import streamlit as st

from tpmil.analysis.review import Region, Review
from tpmil.cohort.records import SlideRecord
from tpmil.store.keys import content_of


@dataclass
class Draft:
    """`regions` is None until one is drawn or removed: till then, the last review's stand."""

    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    label: str = ""
    unsure: bool = False
    note: str = ""
    regions: list[Region] | None = None
    shown_anyway: bool = False

    @property
    def unsaved(self) -> bool:
        return bool(self.label or self.unsure or self.note or self.regions is not None)

    def marked(self, reviews: list[Review]) -> list[Region]:
        if self.regions is not None:
            return self.regions
        return reviews[0].regions if reviews else []

    def clear(self) -> None:
        """A new key gives the form new, empty widgets."""
        vars(self).update(vars(Draft(shown_anyway=self.shown_anyway)))


def draft_of(record: SlideRecord) -> Draft:
    """By content, so that a slide replaced under its name does not inherit another's note."""
    return st.session_state.setdefault(f"draft-{content_of(record.source)}", Draft())
