"""`--like`: an earlier run's cohort, labels, folds and settings, read from its folder."""

import json
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from tpmil.cohort.cohort import Cohort
from tpmil.cohort.label_tables import SITE
from tpmil.cohort.sheets import Sheet
from tpmil.cohort.splits import Split, check_splits
from tpmil.cohort.spreadsheet import column_key
from tpmil.errors import TPMILError
from tpmil.features.recipe import Recipe
from tpmil.model.run import ROLES, SETTINGS, model_path, read_settings
from tpmil.names import barcode_site, name_key
from tpmil.phrases import counted, listed
from tpmil.pipeline.training.options import TrainOptions, tidied
from tpmil.pipeline.training.regions import ANNOTATIONS
from tpmil.tables import read_table
from tpmil.training.methods import METHODS
from tpmil.training.plan import COHORT, cohort_digest
from tpmil.versions import TRAINING

# These say where and how fast a run trains, and not what it is.
_NOT_INHERITED = "out", "like", "device", "workers"
_OF_RECIPE = "encoder", "mpp", "patch_size", "input_size"
_KEYS = ["slide_id", "case_id", "label"]


@dataclass(frozen=True)
class EarlierRun:
    """`roles` is its splits.csv, and `given` are the options that override it."""

    path: Path
    settings: dict[str, Any]
    roles: pd.DataFrame
    given: dict[str, Any]

    @classmethod
    def read(cls, given: dict[str, Any]) -> "EarlierRun":
        path = model_path(given["like"])
        try:
            settings, roles = read_settings(path), read_table(path / ROLES)
            run = cls(path, settings, roles[[*_KEYS, "fold", "role"]], given)
            run.inherited()
        except (OSError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise TPMILError(
                f"{path} is not a run's folder with its {SETTINGS} and {ROLES}, which --like needs."
            ) from error
        return run

    def inherited(self) -> dict[str, Any]:
        """Its options, less those that the given ones make void. A run of 0.1.0 has only some."""
        recorded = self.settings.get("provenance", {}).get("options", {})
        names = "features", "method", "seed", "normal_class", "description"
        options = recorded | {name: self.settings[name] for name in names}
        void = set(_NOT_INHERITED)
        # Epochs that were a method's default are not handed on to another method.
        if self.settings["epochs"] != METHODS[options["method"]].epochs:
            options["epochs"] = self.settings["epochs"]
        if not recorded:
            options["folds"] = self.settings["folds"] if self.settings["folds"] > 1 else None
        # The run's own copy stands in for its annotations, and has the names that they were given.
        void.add("annotations")
        if not self.given.get("annotations"):
            void.add("region_classes")
        if "features" in self.given:
            void.update(_OF_RECIPE)
        column = options.get("label_column")
        if self.given.get("label_column", column) != column:
            void.add("classes")
        if "folds" in self.given or self._regroups:
            void.add("splits")
        known = {field.name for field in fields(TrainOptions)} - void
        return {"labels": []} | tidied({k: v for k, v in options.items() if k in known})

    @property
    def regions(self) -> Path | None:
        """The run whose copy of the regions to take, unless others were asked for."""
        if "annotations" in self.given:
            return None
        if self.settings.get("regions") and not (self.path / ANNOTATIONS).is_dir():
            raise TPMILError(
                f"{self.path.name} had regions, and its folder {ANNOTATIONS} is gone. Give them "
                'with --annotations, or train without any by --annotations "".'
            )
        return self.path

    def sheet(self, options: TrainOptions) -> Sheet | None:
        """Its own cohort, or None if the options ask for what only the label sheets can tell."""
        slides = self.roles.drop_duplicates("slide_id")
        barcodes = {slide: site for slide in slides.slide_id if (site := barcode_site(slide))}
        sites = self._column("site") or barcodes
        by_site = column_key(options.group_by or "") == SITE
        lacks_groups = options.group_by and self._regroups and not (by_site and sites)
        if "labels" in self.given:
            return None
        if lacks_groups or self.given.keys() & {"label_column", "classes"}:
            if not (options.labels and all(map(Path.is_file, options.labels))):
                place = f", which was {listed(options.labels)}" * bool(options.labels)
                raise TPMILError(
                    f"These options need the label sheet of {self.path.name}{place}. "
                    "Give it with --labels."
                )
            return None
        return Sheet(
            self._rows,
            dict(zip(slides.slide_id, slides.case_id, strict=True)),
            sites=sites,
            groups=sites if by_site else self._column("group") if options.group_by else {},
            left_out={
                s: why for s, why in self._column("left_out").items() if why != "not_in_sheet"
            },
            labels=self.settings.get("labels", {}),
        )

    def normal_class(self, options: TrainOptions, sheet: Sheet) -> str | None:
        """Its own is not handed on to labels or classes that lack it."""
        classes = set(map(name_key, sheet.classes))
        if "normal_class" in self.given or name_key(options.normal_class or "") in classes:
            return options.normal_class
        return None

    def matched(self, cohort: Cohort) -> Cohort:
        """The cohort with the run's recipe if it is the run's, and else with how it differs."""
        notes = []
        if cohort_digest(cohort) == self.settings["cohort"]:
            if not self.given.keys() & set(_OF_RECIPE):
                recipe = Recipe.from_json(json.dumps(self.settings["recipe"]))
                cohort = replace(cohort, recipe=recipe)
        elif self.given.keys() & {"features", "labels", "label_column", "classes"}:
            notes.append(f"This is not the cohort of {self.path.name}: {self._change(cohort)}.")
        else:
            raise TPMILError(
                f"{self.path.name} cannot be repeated as it was: {self._change(cohort)}. To train "
                f"on what is there now, add --features {cohort.folder}."
            )
        if self.settings.get("training_version", 1) != TRAINING:
            notes.append(
                f"{self.path.name} was trained by a release that trained differently, so the "
                "models will not be the same."
            )
        return replace(cohort, notes=(*cohort.notes, *notes))

    def splits(self, rows: pd.DataFrame, notes: list[str]) -> list[Split] | None:
        """Its folds, unless others were asked for or these do not fit the cohort's `rows`."""
        if self.given.keys() & {"folds", "splits"} or self._regroups:
            return None
        roles = self.roles.merge(rows[["slide_id", "case_id"]])
        splits = [
            Split(*(tuple(fold.slide_id[fold.role == part.name]) for part in fields(Split)))
            for _, fold in roles.groupby("fold")
        ]
        try:
            if not rows.slide_id.isin(roles.slide_id[roles.label != ""]).all():
                raise TPMILError("They lack some slides, or give them other patients.")
            check_splits(splits, rows)
        except TPMILError:
            notes.append(
                f"The folds of {self.path.name} do not fit this cohort, so it gets its own."
            )
            return None
        return splits

    def _column(self, name: str) -> dict[str, str]:
        """The filled cells of a column of cohort.csv, by slide. A run of 0.1.0 has no such file."""
        if not (self.path / COHORT).is_file():
            return {}
        table = read_table(self.path / COHORT).set_index("slide_id")
        return {slide: value for slide, value in table.get(name, {}).items() if value}

    @property
    def _rows(self) -> pd.DataFrame:
        return self.roles[self.roles.label != ""][_KEYS].drop_duplicates().reset_index(drop=True)

    @property
    def _regroups(self) -> bool:
        before = self.settings.get("group_by")
        return column_key(self.given.get("group_by", before) or "") != column_key(before or "")

    def _change(self, cohort: Cohort) -> str:
        before, now = self._rows, cohort.rows
        both = before.merge(now, on="slide_id")
        altered = (both.label_x != both.label_y) | (both.case_id_x != both.case_id_y)
        changes = [
            f"{counted(len(names), 'slide')} {what} ({listed(sorted(names), 3)})"
            for names, what in (
                (set(before.slide_id) - set(now.slide_id), "fewer"),
                (set(now.slide_id) - set(before.slide_id), "more"),
                (set(both.slide_id[altered]), "with another label or patient"),
            )
            if names
        ]
        return f"it has {', '.join(changes)}" if changes else "the features differ"
