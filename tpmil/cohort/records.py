"""Slides, each with its feature file, its label and its patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tpmil.cohort.sheets import Sheet
from tpmil.features.files import FEATURE_SUFFIXES
from tpmil.names import match_names
from tpmil.slides.finding import clashes, place_key, slide_id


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
        return self.source.relative_to(shared).as_posix()

    @cached_property
    def key(self) -> str:
        """Stands for the slide in an address, where a file's name could identify a patient."""
        return place_key(self.source)


def make_records(
    paths: Sequence[Path], features: Mapping[str, Path] | None = None, sheet: Sheet | None = None
) -> list[SlideRecord]:
    """A record for each slide or feature file. `features` are the slides' own, by slide ID."""
    ids, features = list(map(slide_id, paths)), features or {}
    files = dict(zip(match_names(features, ids), features.values(), strict=True))
    sheet = sheet and sheet.matched_to(ids)
    labels = dict(zip(sheet.rows.slide_id, sheet.rows.label, strict=True)) if sheet else {}
    patients = sheet.patients if sheet else {}
    namesakes = {path: tuple(group) for group in clashes(paths).values() for path in group}
    records = []
    for path, name in zip(paths, ids, strict=True):
        is_slide = path.suffix.lower() not in FEATURE_SUFFIXES
        record = SlideRecord(path) if is_slide else SlideRecord(features=path)
        if path in namesakes:  # Their ID does not say whose label or features are meant.
            records.append(replace(record, namesakes=namesakes[path]))
        else:
            own = record.features or files.get(name)
            records.append(
                SlideRecord(record.slide, own, labels.get(name, ""), patients.get(name, ""))
            )
    return records
