"""Each slide's regions, from a folder of files or from the app. Every interface asks here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tpmil.annotations.annotation import Annotation, class_name, prototype_name
from tpmil.annotations.files import SUFFIXES, numbered, read_annotations
from tpmil.annotations.scan import Scan
from tpmil.cohort.classes import ClassChoice, resolve_classes
from tpmil.cohort.records import SlideRecord
from tpmil.errors import BadOption, TPMILError
from tpmil.model.model import NEGATIVE
from tpmil.names import match_names
from tpmil.phrases import counted, listed
from tpmil.slides.finding import find_files
from tpmil.slides.slide import Slide, open_slide
from tpmil.store.annotations import saved_annotations
from tpmil.store.features import header_of


@dataclass(frozen=True)
class CohortAnnotations:
    """The regions of each slide that has any, by its record's `source`.

    `files` holds the slides that have a file, even an empty one. `notes` say what was not used.
    """

    regions: dict[Path, tuple[Annotation, ...]]
    files: dict[Path, Path]
    notes: list[str]


def annotations_of(
    records: Sequence[SlideRecord],
    folder: Path | None = None,
    classes: Sequence[str] = (),
    normal_class: str | None = None,
    region_classes: ClassChoice | None = None,
) -> CohortAnnotations:
    """Those in the `folder`'s files, or else those drawn in the app.

    The app's Ignore and Include regions always count. Names are spelt like the `classes`, with
    NEGATIVE for the normal one. `region_classes` renames others, as in "Tumour=metastases+ITC".
    """
    saved = saved_annotations((record.source for record in records), changing_results=bool(folder))
    files, notes = _match_files(folder, records) if folder else ({}, [])
    read = {
        r.source: read_annotations(files[r.source], read_scan(r))
        for r in records
        if r.source in files
    }
    if skipped := sum((each.skipped for each in read.values()), Counter[str]()):
        notes.append(skipped_note(skipped))
    regions = saved | {
        source: _together(each.annotations, saved.get(source, [])) for source, each in read.items()
    }
    used = {each.name for own in regions.values() for each in own}
    renamed = _renaming(region_classes, used) if region_classes else {}
    names = {name: prototype_name(renamed.get(name, name), classes, normal_class) for name in used}
    named = {
        source: tuple(replace(each, name=names[each.name]) for each in own)
        for source, own in regions.items()
        if own
    }
    return CohortAnnotations(named, files, notes + _unknown_names(named, classes, bool(folder)))


def scan_of(slide: Slide | None, record: SlideRecord) -> Scan:
    """What a file of annotations is read for, and written with."""
    if slide:
        return Scan.of(slide)
    if header := header_of(record.features):
        return Scan(record.slide_id, (header.scan_x, header.scan_y), key=header.slide_key)
    return Scan(record.slide_id)


def skipped_note(skipped: Mapping[str, int]) -> str:
    kinds = (f"{kind} ({count:,})" for kind, count in skipped.items())
    return f"Objects that are not regions are left out: {listed(kinds)}."


def _together(read: list[Annotation], saved: list[Annotation]) -> list[Annotation]:
    """The file may be an export of the saved regions, and may use their numbers for others."""
    known = {(each.name, each.shape) for each in read}
    return numbered([*read, *(each for each in saved if (each.name, each.shape) not in known)])


def read_scan(record: SlideRecord) -> Scan:
    # A slide that cannot be opened fails with that error when its turn comes.
    with suppress(TPMILError, OSError):
        if record.slide:
            with open_slide(record.slide) as slide:
                return scan_of(slide, record)
    return scan_of(None, record)


def _match_files(
    folder: Path, records: Sequence[SlideRecord]
) -> tuple[dict[Path, Path], list[str]]:
    """A file may be named with the slide's extension, as QuPath names it, or without."""
    paths = find_files([folder], SUFFIXES) if folder.is_dir() else []
    if not paths:
        raise TPMILError(f"{folder} is not a folder with .geojson or .xml files of annotations.")
    sources = {record.name: record.source for record in records}
    whole_names = {record.source.name: record.name for record in records}
    stems = [whole_names.get(path.stem, path.stem) for path in paths]
    files: dict[Path, Path] = {}
    unused = []
    for path, name in zip(paths, match_names(stems, sources), strict=True):
        if name not in sources:
            unused.append(path.name)
        elif (other := files.setdefault(sources[name], path)) != path:
            raise TPMILError(f"{name} has two files of annotations, {other} and {path}. Keep one.")
    # One slide may well have no regions, but a whole cohort without any is a mistake.
    if not files and len(records) > 1:
        raise TPMILError(
            f"No file in {folder} is named after one of the slides: it has {listed(unused, 2)}, "
            f"and the slides are {listed(sorted(sources), 2)}."
        )
    note = (
        f"No slide was given for {counted(len(unused), 'file')} of annotations: {listed(unused)}."
    )
    return files, [note] * bool(unused)


def _renaming(choice: ClassChoice, names: set[str]) -> dict[str, str]:
    try:
        merged = resolve_classes(choice, names - {""})
    except BadOption as error:
        raise BadOption(
            "The regions cannot be renamed like that. Their classes are "
            f"{listed(sorted(names), 12)}.",
            "Write --region-classes as in Tumour=A+B,negative=C.",
        ) from error
    return {old: class_name(new) for new, members in merged.items() for old in members}


def _unknown_names(
    regions: Mapping[Path, Sequence[Annotation]], classes: Sequence[str], from_files: bool
) -> list[str]:
    unknown = Counter(
        each.title
        for own in regions.values()
        for each in own
        if not each.changes_result and each.name not in (*classes, NEGATIVE)
    )
    if not (unknown and classes):
        return []
    names = listed((f"“{name}” ({count:,})" for name, count in unknown.most_common()), 12)
    hint = " Map them with --region-classes, as in Tumour=A+B." * from_files
    return [f"These regions are of none of the classes, and are not used: {names}.{hint}"]
