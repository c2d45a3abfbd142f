"""The regions of a run's slides: where they come from, and the copy that the run keeps."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tpmil.annotations.annotation import INCLUDE, Annotation, class_title, prototype_name
from tpmil.annotations.files import read_annotations
from tpmil.cohort.cohort import Cohort, Regions
from tpmil.cohort.members import marks_among
from tpmil.cohort.records import SlideRecord
from tpmil.cohort.roster import Roster
from tpmil.evaluation.outlines import outlines_are_exhaustive
from tpmil.export.qupath import regions_geojson
from tpmil.files import write_file
from tpmil.model.model import METHOD_TITLES
from tpmil.phrases import counted, listed
from tpmil.pipeline.annotations import annotations_of, read_scan
from tpmil.pipeline.training.options import TrainOptions
from tpmil.render.colours import GREY, class_colours
from tpmil.store.annotations import saved_annotations
from tpmil.training.methods import Method

ANNOTATIONS = "annotations"
"""The run's own copy, which `--like` reads: the originals may be edited."""


@dataclass
class RunRegions:
    """Finds them for `gather_cohort`, and notes the `files` that it has read.

    A run that is `like` another takes that one's copy and nothing else, not even from the app.
    """

    options: TrainOptions
    like: Path | None = None
    files: tuple[Path, ...] = ()

    def __call__(self, roster: Roster, files: dict[str, Path]) -> tuple[Regions, list[str]]:
        records = [SlideRecord(features=files[name]) for name in roster.rows.slide_id]
        class_of = {label: n for n, labels in roster.sheet.labels.items() for label in labels}
        known, options, notes = [*roster.classes, *class_of], self.options, list[str]()
        found: Mapping[Path, Sequence[Annotation]]
        if self.like:
            found = self._copies(self.like / ANNOTATIONS, records)
        elif options.annotations:
            given = annotations_of(
                records, options.annotations, known, None, options.region_classes
            )
            found, notes, self.files = given.regions, given.notes, tuple(given.files.values())
        else:
            found = saved_annotations((each.source for each in records), changing_results=True)

        def spelt(region: Annotation) -> Annotation:
            """A region may be named for a label that was merged into a class."""
            name = prototype_name(region.name, known)
            name = name if name in roster.classes else class_of.get(name, name)
            return replace(region, name=prototype_name(name, roster.classes, roster.normal_class))

        regions = {
            name: tuple(map(spelt, found[record.source]))
            for name, record in zip(roster.rows.slide_id, records, strict=True)
            if record.source in found
        }
        return regions, notes

    def _copies(self, folder: Path, records: list[SlideRecord]) -> dict[Path, list[Annotation]]:
        paths = {r: path for r in records if (path := _file(folder, r.slide_id)).is_file()}
        self.files = tuple(paths.values())
        return {
            record.source: read_annotations(path, read_scan(record)).annotations
            for record, path in paths.items()
        }


def are_exhaustive(cohort: Cohort, options: TrainOptions) -> bool:
    """Whether the scores by patch count unmarked patches as other tissue."""
    return outlines_are_exhaustive((m.regions for m in cohort.members), options.unmarked)


def region_notes(cohort: Cohort, method: Method) -> list[str]:
    """What the regions will do to the run."""
    members, notes = cohort.members, []
    if ignoring := [m for m in members if m.ignored]:
        patches = counted(sum(m.ignored for m in ignoring), "patch")
        notes.append(f"Ignore regions leave out {patches} of {counted(len(ignoring), 'slide')}.")
    if names := [m.slide_id for m in members if any(r.name == INCLUDE for r in m.regions)]:
        notes.append(
            f"Include regions add no patches to training or to its scores: {listed(names, 3)}."
        )
    if not any(region.is_mark for member in members for region in member.regions):
        return notes
    marked, slides = marks_among(members)
    if not slides:
        return [*notes, "No region of one of the classes covers over half of any patch."]
    if not method.learns_marks:
        use = "They only score its map." if method.has_prototypes else "It has no map."
        return [*notes, f"{METHOD_TITLES[method.name]} does not learn from marked patches. {use}"]
    counts = (
        f"{class_title(name)} {sum(len(m.marks.get(place, ())) for m in members):,}"
        for place, name in enumerate(cohort.prototypes)
    )
    total = f"{counted(marked, 'patch')} marked on {counted(slides, 'slide')}"
    return [*notes, f"The model learns from {total}: {listed(counts, 12)}."]


def keep_regions(cohort: Cohort, out: Path) -> None:
    regions = {SlideRecord(features=m.path): m.regions for m in cohort.members if m.regions}
    write_regions(regions, out / ANNOTATIONS, cohort.prototypes)


def write_regions(
    regions: Mapping[SlideRecord, Sequence[Annotation]], folder: Path, classes: Sequence[str]
) -> None:
    """A folder for `--annotations`, whole or not at all. One that is there already stays."""
    if folder.exists() or not regions:
        return
    draft = folder.with_name(f".{folder.name}")
    shutil.rmtree(draft, ignore_errors=True)
    for record, own in regions.items():
        colours = {each.name: GREY for each in own} | class_colours(classes)
        write_file(regions_geojson(own, read_scan(record), colours), _file(draft, record.slide_id))
    draft.rename(folder)


def _file(folder: Path, slide_id: str) -> Path:
    return folder / f"{slide_id}.geojson"
