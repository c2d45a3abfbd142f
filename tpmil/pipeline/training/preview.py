"""What can be said of a run from its labels alone. `train` and the Train page both ask here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from tpmil.cohort.cohort import FEW_PATIENTS, TOO_FEW
from tpmil.cohort.groups import check_groups, make_group_splits, with_groups
from tpmil.cohort.roster import Roster, match_slides
from tpmil.cohort.sheets import Sheet
from tpmil.cohort.split_files import read_splits, split_files
from tpmil.cohort.splits import FOLDS, Split, make_splits
from tpmil.evaluation.sites import holds_sites_out, site_alone
from tpmil.features.recipe import Recipe
from tpmil.names import names_no_tumour
from tpmil.pipeline.training.like import EarlierRun
from tpmil.pipeline.training.options import TrainOptions


@dataclass(frozen=True)
class Design:
    """A run's folds, with `notes` on them. `site_alone` is how well the site predicts the label.

    `files` are the split files that the folds were read from, if any.
    """

    splits: tuple[Split, ...]
    notes: tuple[str, ...]
    site_alone: dict[str, Any] | None
    sites_held_out: bool
    files: tuple[Path, ...]


@dataclass(frozen=True)
class Preview:
    roster: Roster
    design: Design

    @property
    def notes(self) -> tuple[str, ...]:
        return *self.roster.notes, *self.design.notes

    def by_class(self) -> pd.DataFrame:
        return count_by(self.roster.rows, "label")

    def by_site(self) -> pd.DataFrame:
        """Each site's patients, and then its slides of each class. The largest site is first."""
        rows = self.roster.rows
        rows = rows.assign(site=rows.slide_id.map(self.roster.sheet.sites)).dropna(subset="site")
        labels = pd.crosstab(rows.site, rows.label).reindex(columns=self.roster.classes)
        patients = count_by(rows, "site").patients.sort_values(ascending=False, kind="stable")
        return pd.concat([patients, labels.fillna(0)], axis=1).astype(int)


def preview_run(
    sheet: Sheet,
    names: Collection[str],
    folder: Path,
    kind: str,
    options: TrainOptions,
    unusable: Collection[str] = (),
) -> Preview:
    """What `train` will find once each of a folder's slides, bar the `unusable`, has features."""
    roster = match_slides(sheet, names, folder, options.normal_class, kind, unusable)
    return Preview(
        roster, design_run(roster.rows, roster.sheet.sites, roster.sheet.groups, options)
    )


def design_run(
    rows: pd.DataFrame,
    sites: Mapping[str, str],
    groups: dict[str, str],
    options: TrainOptions,
    earlier: EarlierRun | None = None,
) -> Design:
    """`rows` has each slide's slide_id, case_id and label."""
    column, notes, files = options.group_by, list[str](), list[Path]()
    grouped = with_groups(rows, groups, column) if column else rows
    if parts := earlier and earlier.splits(grouped, notes):
        more = list[str]()
    elif options.splits:
        parts, more = read_splits(options.splits, grouped, options.seed)
        files = split_files(options.splits)
    elif column:
        parts, more = make_group_splits(grouped, options.folds, options.seed, column)
    else:
        parts, more = make_splits(grouped, options.folds or FOLDS, options.seed), []
    notes += [*more, *(check_groups(parts, grouped, column) if column else ())]
    alone, held_out = site_alone(rows, sites), holds_sites_out(parts, sites)
    return Design(tuple(parts), tuple(notes), alone, held_out, tuple(files))


def count_by(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The `slides` and `patients` of each value of a column."""
    return rows.groupby(column).case_id.agg(slides="size", patients="nunique")


def cautions(rows: pd.DataFrame, normal_class: str | None, recipe: Recipe | None) -> dict[str, str]:
    """What would disappoint once the model is trained, each with the options that bear on it."""
    found = {TOO_FEW: ""} if rows.case_id.nunique() < FEW_PATIENTS else {}
    for name in sorted(set(rows.label)):
        if name != normal_class and names_no_tumour(name):
            found[f"“{name}” is trained as a tumour subtype."] = (
                "If its slides hold no tumour, name it with --normal-class."
            )
    if recipe and recipe.gaps:
        text = (
            f"The feature files do not record their {', '.join(recipe.gaps)}, so the model will "
            "take feature files but not slides."
        )
        found[text] = "If you know them, give --encoder, --mpp, --patch-size and --input-size."
    return found
