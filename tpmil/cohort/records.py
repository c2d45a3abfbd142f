"""Slides, each with its feature file, its label and its patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tpmil.cohort.sheets import Sheet
from tpmil.features.files import FEATURE_SUFFIXES
from tpmil.names import match_names
from tpmil.slides.finding import clashes, slide_id
from tpmil.slides.identity import place_key
from tpmil.slides.readers.unsupported import UNSUPPORTED


@dataclass(frozen=True)
class SlideRecord:
    """A slide, its feature file, or both. `namesakes` are all the files with its ID, if several."""

    slide: Path | None = None
    features: Path | None = None
    label: str = ""
    case_id: str = ""
    namesakes: tuple[Path, ...] = ()

    @property
    def source(self) -> Path:
        source = self.slide or self.features
        assert source
        return source

    @cached_property
    def slide_id(self) -> str:
        return slide_id(self.source)

    @cached_property
    def name(self) -> str:
        """Its ID or, among namesakes, as much of its path as tells it apart."""
        if not self.namesakes:
            return self.slide_id
        shared = next(p for p in self.source.parents if all(p in n.parents for n in self.namesakes))
        name = (self.source.parent / self.slide_id).relative_to(shared).as_posix()
        beside = sum(other.parent == self.source.parent for other in self.namesakes)
        return name if beside == 1 else f"{name} ({self.source.name})"

    @cached_property
    def key(self) -> str:
        """Stands for the slide in an address, where a file's name could identify a patient."""
        return place_key(self.source)


def make_records(
    paths: Sequence[Path], features: Mapping[str, Path] | None = None, sheet: Sheet | None = None
) -> list[SlideRecord]:
    """A record for each slide or feature file. `features` are the slides' own, by slide ID."""
    namesakes = {path: tuple(group) for group in clashes(paths).values() for path in group}
    records = [
        SlideRecord(features=path, namesakes=namesakes.get(path, ()))
        if path.suffix.lower() in FEATURE_SUFFIXES
        else SlideRecord(path, namesakes=namesakes.get(path, ()))
        for path in paths
    ]
    # By name, since the ID of namesakes does not say whose label or features are meant.
    names, features = [record.name for record in records], features or {}
    files = dict(zip(match_names(features, names), features.values(), strict=True))
    sheet = sheet and sheet.matched_to(names)
    labels = dict(zip(sheet.rows.slide_id, sheet.rows.label, strict=True)) if sheet else {}
    patients = sheet.patients if sheet else {}
    for number, (record, name) in enumerate(zip(records, names, strict=True)):
        file = record.features or files.get(name)
        # A slide in a format that cannot be read is still known by its features.
        slide = None if file and record.source.suffix.lower() in UNSUPPORTED else record.slide
        label, case_id = labels.get(name, ""), patients.get(name, "")
        records[number] = SlideRecord(slide, file, label, case_id, record.namesakes)
    return records
