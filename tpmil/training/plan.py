"""All that decides a run, and the folder that records it."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tpmil.cohort.cohort import Cohort
from tpmil.cohort.splits import Split
from tpmil.errors import TPMILError
from tpmil.files import write_json
from tpmil.model.run import FINAL_MODEL, FORMAT_VERSION, SETTINGS, fold_path, read_settings
from tpmil.training.methods import Method
from tpmil.versions import TRAINING

UNFINISHED = ".unfinished"  # Hidden, so that no folder search takes its .pt files for features.
_SCRATCH = ".tpmil-scratch"

# A run may go on after its features have moved, or with more unlabelled files beside them.
_MAY_CHANGE = "features", "notes"


@dataclass(frozen=True)
class RunPlan:
    """All that decides a run's result, and the folder that it goes to."""

    out: Path
    cohort: Cohort
    splits: tuple[Split, ...]
    method: Method
    seed: int = 0
    description: str = ""
    notes: tuple[str, ...] = ()


@contextmanager
def scratch_folder(out: Path) -> Iterator[Path | None]:
    """A place for the copies of the features while a run trains. A finished run needs none."""
    try:
        yield None if (out / FINAL_MODEL).exists() else out / _SCRATCH
    finally:
        shutil.rmtree(out / _SCRATCH, ignore_errors=True)


def open_run_folder(plan: RunPlan) -> str:
    """Take an empty folder for this plan, or one that holds this very run, and say what it held."""
    settings, path = json.loads(json.dumps(_settings(plan))), plan.out / SETTINGS
    if not path.exists():
        if any(plan.out.glob("[!.]*")):
            raise TPMILError(f"{plan.out} is already in use. Choose a new folder with --out.")
        write_json(settings, path)
        return ""
    earlier = read_settings(plan.out)
    is_outdated = earlier.get("training_version", 1) != TRAINING
    ignored = _MAY_CHANGE + ("training", "training_version") * is_outdated
    changed = [k for k in settings if k not in ignored and earlier.get(k) != settings[k]]
    if changed:
        raise TPMILError(
            f"{plan.out} holds another run, which differs in: {', '.join(changed)}. "
            "Choose a new folder with --out."
        )
    if not is_outdated:
        return f"{plan.out} already holds this run. Whatever is finished is kept."
    if (plan.out / FINAL_MODEL).exists():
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


def _settings(plan: RunPlan) -> dict[str, Any]:
    cohort, training = plan.cohort, asdict(plan.method)
    return {
        "format": FORMAT_VERSION,
        "method": training.pop("name"),
        "epochs": training.pop("epochs"),
        "training": training,
        "training_version": TRAINING,
        "seed": plan.seed,
        "folds": len(plan.splits),
        "classes": cohort.classes,
        "normal_class": cohort.normal_class,
        "recipe": cohort.recipe.to_dict(),
        "description": plan.description,
        "features": str(cohort.folder.resolve()),
        "cohort": _digest([(m.slide_id, m.case_id, m.label, m.checksum) for m in cohort.members]),
        "splits": _digest([asdict(split) for split in plan.splits]),
        "notes": plan.notes,
    }


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
