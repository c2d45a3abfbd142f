"""The labelled slides that have features, checked before any training starts."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from tpmil.annotations.annotation import Annotation
from tpmil.cohort.members import LabelledSlide, read_member, samples_among
from tpmil.cohort.roster import Roster, match_slides
from tpmil.cohort.sheets import Sheet
from tpmil.errors import TPMILError
from tpmil.features.devices import core_count
from tpmil.features.files import find_feature_files
from tpmil.features.foreign import likely_input_size
from tpmil.features.recipe import Recipe
from tpmil.model.model import prototype_names
from tpmil.phrases import counted, listed
from tpmil.progress import Progress, ProgressCallback, ignore_progress

FEW_PATIENTS = 30
TOO_FEW = f"With under {FEW_PATIENTS} patients, a model’s maps and scores are not to be trusted."

Regions = dict[str, tuple[Annotation, ...]]
"""By slide ID, with their classes spelt as the prototypes are."""
RegionFinder = Callable[[Roster, dict[str, Path]], tuple[Regions, list[str]]]
"""Given the labelled slides and each one's feature file, it returns their regions, and notes."""


@dataclass(frozen=True)
class Cohort:
    """`members` are in the order of their IDs, so the order of a sheet's rows changes nothing.

    `other_slides` maps the sheet's remaining slides of these patients to their patient.
    `sites`, `groups`, `left_out` and `labels` are the `Sheet`'s. A slide may also be left out for
    no_features, or as a feature file that is not_in_sheet.
    """

    folder: Path
    members: tuple[LabelledSlide, ...]
    classes: tuple[str, ...]
    normal_class: str | None
    recipe: Recipe
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    other_slides: dict[str, str] = field(default_factory=dict)
    sites: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)

    @property
    def rows(self) -> pd.DataFrame:
        cells = [(member.slide_id, member.case_id, member.label) for member in self.members]
        return pd.DataFrame(cells, columns=["slide_id", "case_id", "label"])

    @property
    def prototypes(self) -> tuple[str, ...]:
        return prototype_names(self.classes, self.normal_class)

    def select(self, slide_ids: Iterable[str]) -> tuple[LabelledSlide, ...]:
        wanted = set(slide_ids)
        return tuple(member for member in self.members if member.slide_id in wanted)


def gather_cohort(
    folder: Path,
    sheet: Sheet,
    normal_class: str | None = None,
    recipe: Recipe | None = None,
    progress: ProgressCallback = ignore_progress,
    scratch: Path | None = None,
    find_regions: RegionFinder = lambda roster, files: ({}, []),
) -> Cohort:
    """Match a sheet to feature files and read each once. `recipe` fills in what they omit.

    `scratch` is a folder for the copies of large slides, without which training on them is slow.
    """
    files = find_feature_files(folder)
    roster = match_slides(sheet, files, folder, normal_class)
    sheet, rows = roster.sheet, roster.rows
    regions, notes = find_regions(roster, files)
    members = _read_members(roster, files, regions, scratch, progress)
    recipes = {recipe or Recipe(): "the options given"}
    for member in members:
        recipes.setdefault(member.recipe, member.path.name)
    synthetic = any(member.synthetic for member in members)
    notes += (
        _unused_regions(members, regions)
        + _copies(members)
        + _sample_notes(members, roster.normal_class)
    )
    used, patients = set(rows.slide_id), set(rows.case_id)
    others = {s: p for s, p in sheet.patients.items() if p in patients and s not in used}
    recipe = _agreed(recipes)
    if not recipe.input_size and (side := next(filter(None, map(likely_input_size, recipes)), 0)):
        recipe = replace(recipe, input_size=side)
        notes.append(
            f"TRIDENT does not record the encoder's input size, so its usual {side} px is assumed. "
            "If it was another, pass --input-size."
        )
    left_out = dict.fromkeys(files.keys() - used, "not_in_sheet") | sheet.left_out
    left_out |= dict.fromkeys(set(sheet.rows.slide_id) - used, "no_features")
    return Cohort(
        folder,
        tuple(members),
        roster.classes,
        roster.normal_class,
        recipe,
        synthetic,
        (*roster.notes, *notes),
        others,
        sheet.sites,
        sheet.groups,
        {slide: left_out[slide] for slide in sorted(left_out.keys() - used)},
        sheet.labels,
    )


def _read_members(
    roster: Roster,
    files: dict[str, Path],
    regions: Regions,
    scratch: Path | None,
    progress: ProgressCallback,
) -> list[LabelledSlide]:
    rows, prototypes = roster.rows, prototype_names(roster.classes, roster.normal_class)

    def read(number: int, row: Any) -> LabelledSlide:
        copy = scratch and scratch / f"{number}.float16"
        path, own = files[row.slide_id], regions.get(row.slide_id, ())
        return read_member(row.slide_id, row.case_id, row.label, path, copy, own, prototypes)

    members: list[LabelledSlide] = []
    # Each thread holds a slide three times over, so there are few.
    pool = ThreadPoolExecutor(min(core_count(), 4))
    try:
        for member in pool.map(read, range(len(rows)), rows.itertuples()):
            if members and len(member.mean) != len(members[0].mean):
                raise TPMILError(
                    f"{member.path.name} has {len(member.mean)} numbers per patch and "
                    f"{members[0].path.name} has {len(members[0].mean)}. "
                    "Extract every slide with the same encoder."
                )
            members.append(member)
            progress(Progress("Reading features", len(members), len(rows)))
    finally:
        pool.shutdown(cancel_futures=True)
    return members


def _agreed(recipes: dict[Recipe, str]) -> Recipe:
    """All that the recipes say, each given with its source, provided that they agree."""
    agreed = Recipe()
    for recipe, source in recipes.items():
        for other, other_source in recipes.items():
            if conflicts := recipe.conflicts(other):
                raise TPMILError(
                    f"The recipes of {source} and {other_source} differ ({'; '.join(conflicts)}). "
                    "A model needs every slide's features made in one way."
                )
        agreed = agreed.filled_from(recipe)
    return agreed


def _sample_notes(members: list[LabelledSlide], normal_class: str | None) -> list[str]:
    patches, slides = samples_among(members)
    note = (
        f"The model learns from, and is scored on, a sample of up to {patches:,} patches for "
        f"{slides:,} of the {counted(len(members), 'slide')}."
    )
    if normal_class:
        note += (
            f" A sample can miss a small deposit, and then looks like {normal_class}. With a "
            "normal class, whole slides are safer."
        )
    return [note] if slides else []


def _unused_regions(members: list[LabelledSlide], regions: Regions) -> list[str]:
    reasons: dict[str, list[str]] = {}
    for member in members:
        if len(member.regions) < len(regions.get(member.slide_id, ())):
            reason = (
                "not even to ignore tissue, because the features do not say where the patches lie"
                if member.kept is None
                else "because they mostly miss the tissue, as if they were drawn on another slide"
            )
            reasons.setdefault(reason, []).append(member.slide_id)
    return [
        f"The regions of {counted(len(names), 'slide')} are not used, {reason}: {listed(names, 3)}."
        for reason, names in reasons.items()
    ]


def _copies(members: list[LabelledSlide]) -> list[str]:
    """A slide filed under two patients could be trained on and tested."""
    first: dict[tuple[int, bytes], LabelledSlide] = {}
    pairs = [(first.setdefault((m.checksum, m.mean.tobytes()), m), m) for m in members]
    copies = [f"{a.slide_id} = {b.slide_id}" for a, b in pairs if a.case_id != b.case_id]
    note = f"Slides of different patients have the same features: {listed(copies)}."
    return [note] if copies else []
