"""All that decides a run, and the folder that records it."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tpmil.annotations.annotation import identity_of
from tpmil.cohort.cohort import Cohort
from tpmil.cohort.members import samples_among
from tpmil.cohort.splits import Split
from tpmil.errors import TPMILError
from tpmil.evaluation.outlines import SKIP
from tpmil.evaluation.sites import holds_sites_out
from tpmil.files import write_json
from tpmil.model.model import NEGATIVE
from tpmil.model.run import FINAL_MODEL, FORMAT_VERSION, SETTINGS, fold_path, read_settings
from tpmil.tables import write_table
from tpmil.training.methods import Method
from tpmil.versions import TRAINING

COHORT = "cohort.csv"
UNFINISHED = ".unfinished"  # Hidden, so that no folder search takes its .pt files for features.
INPUTS = "inputs"  # What the app puts in a run's folder before the run begins.
_SCRATCH = ".tpmil-scratch"

# A run may go on after its features have moved, or with more unlabelled files beside them.
_MAY_CHANGE = "features", "notes", "left_out", "labels", "sites_held_out", "provenance"


class OtherRun(TPMILError):
    """The folder holds a run with other settings, labels or features."""


@dataclass(frozen=True)
class RunPlan:
    """All that decides a run's result, and the folder that it goes to.

    If its outlines are `exhaustive`, the scores by patch count unmarked patches as other tissue.
    """

    out: Path
    cohort: Cohort
    splits: tuple[Split, ...]
    method: Method
    seed: int = 0
    description: str = ""
    notes: tuple[str, ...] = ()
    group_by: str | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    exhaustive: bool = False

    @cached_property
    def has_outlines(self) -> bool:
        """Whether there is a map to score, and something to score it against."""
        return self.method.has_prototypes and any(member.marks for member in self.cohort.members)


@contextmanager
def scratch_folder(out: Path) -> Iterator[Path | None]:
    """A place for the copies of the features while a run trains. A finished run needs none."""
    _refuse_other_files(out)  # Before gigabytes are written there.
    try:
        yield None if (out / FINAL_MODEL).exists() else out / _SCRATCH
    finally:
        shutil.rmtree(out / _SCRATCH, ignore_errors=True)


def open_run_folder(plan: RunPlan) -> str:
    """Take an empty folder for this plan, or one that holds this very run, and say what it held."""
    _refuse_other_files(plan.out)
    settings, path = json.loads(json.dumps(_settings(plan), default=str)), plan.out / SETTINGS
    if not path.exists():
        write_json(settings, path)
        write_table(_cohort_table(plan.cohort), plan.out / COHORT)
        return ""
    earlier = read_settings(plan.out)
    is_outdated = earlier.get("training_version", 1) != TRAINING
    ignored = _MAY_CHANGE + ("training", "training_version") * is_outdated
    changed = [k for k in settings if k not in ignored and earlier.get(k) != settings[k]]
    if changed:
        raise OtherRun(
            f"{plan.out} holds another run, which differs in: {', '.join(changed)}.",
            "Choose a new folder with --out.",
        )
    is_finished = (plan.out / FINAL_MODEL).exists()
    if not is_finished:
        write_table(_cohort_table(plan.cohort), plan.out / COHORT)
    if not is_outdated:
        if not is_finished:
            write_json(_resumed(earlier, settings), path)
        return f"{plan.out} already holds this run. Whatever is finished is kept."
    if is_finished:
        return (
            f"{plan.out} already holds this run, as another release trained it. It is kept. "
            "To train with this release, choose a new folder with --out."
        )
    shutil.rmtree(plan.out / UNFINISHED, ignore_errors=True)
    for fold in range(len(plan.splits)):
        fold_path(plan.out, fold).unlink(missing_ok=True)
    write_json(settings, path)
    return (
        f"{plan.out} was left unfinished by another release, which trained differently, "
        "so the run starts again."
    )


def _refuse_other_files(out: Path) -> None:
    if not (out / SETTINGS).exists() and set(out.glob("[!.]*")) - {out / INPUTS}:
        raise TPMILError(
            f"{out} is already in use: it holds other files.", "Choose a new folder with --out."
        )


def _settings(plan: RunPlan) -> dict[str, Any]:
    cohort, training = plan.cohort, asdict(plan.method)
    regions = [(m.slide_id, identity_of(m.regions)) for m in cohort.members if m.regions]
    return {
        "format": FORMAT_VERSION,
        "method": training.pop("name"),
        "epochs": training.pop("epochs"),
        "training": training,
        "training_version": TRAINING,
        "seed": plan.seed,
        "folds": len(plan.splits),
        "group_by": plan.group_by,
        "sites_held_out": holds_sites_out(plan.splits, cohort.sites),
        "classes": cohort.classes,
        "labels": cohort.labels,
        "normal_class": cohort.normal_class,
        "recipe": cohort.recipe.to_dict(),
        "sample": samples_among(cohort.members)[0] or None,
        "description": plan.description,
        "features": str(cohort.folder.resolve()),
        "cohort": cohort_digest(cohort),
        "regions": _digest(regions) if regions else None,
        "unmarked": (NEGATIVE if plan.exhaustive else SKIP) if plan.has_outlines else None,
        "splits": _digest([asdict(split) for split in plan.splits]),
        "left_out": Counter(cohort.left_out.values()),
        "notes": plan.notes,
        "provenance": plan.provenance,
    }


def cohort_digest(cohort: Cohort) -> str:
    """Of every slide's ID, patient, label and features."""
    return _digest([(m.slide_id, m.case_id, m.label, m.checksum) for m in cohort.members])


def _resumed(earlier: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """The run keeps the record of how it began, and gains one of each time that it went on."""
    begun, now = earlier.get("provenance") or {}, settings["provenance"]
    records = [begun, *begun.get("resumed", ())]
    if now and not any(now == {key: record.get(key) for key in now} for record in records):
        begun = begun | {"resumed": [*records[1:], now]} if begun else now
    return earlier | {key: settings[key] for key in _MAY_CHANGE} | {"provenance": begun}


def _cohort_table(cohort: Cohort) -> pd.DataFrame:
    """A row for each slide that is used, and then for each that is `left_out`, with the reason."""
    rows = cohort.rows
    used = rows.assign(
        site=rows.slide_id.map(cohort.sites),
        group=rows.slide_id.map(cohort.groups),
        checksum=[f"{member.checksum:08x}" for member in cohort.members],
    )
    return pd.concat(
        [used, pd.DataFrame(cohort.left_out.items(), columns=["slide_id", "left_out"])]
    )


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
