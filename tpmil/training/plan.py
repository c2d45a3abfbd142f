"""All that decides a run, and the folder that records it."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tpmil.cohort.cohort import Cohort
from tpmil.cohort.splits import Split
from tpmil.errors import TPMILError
from tpmil.files import write_json
from tpmil.model.run import FORMAT_VERSION, SETTINGS, read_settings
from tpmil.training.methods import Method

UNFINISHED = ".unfinished"  # Hidden, so that no folder search takes its .pt files for features.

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


def open_run_folder(plan: RunPlan) -> bool:
    """Take an empty folder for this plan, or find that it holds this very run: then True."""
    settings, path = json.loads(json.dumps(_settings(plan))), plan.out / SETTINGS
    if not path.exists():
        if any(plan.out.glob("[!.]*")):
            raise TPMILError(f"{plan.out} is already in use. Choose a new folder with --out.")
        write_json(settings, path)
        return False
    earlier = read_settings(plan.out)
    changed = [k for k in settings if k not in _MAY_CHANGE and earlier.get(k) != settings[k]]
    if changed:
        raise TPMILError(
            f"{plan.out} holds another run, which differs in: {', '.join(changed)}. "
            "Choose a new folder with --out."
        )
    return True


def _settings(plan: RunPlan) -> dict[str, Any]:
    cohort, training = plan.cohort, asdict(plan.method)
    return {
        "format": FORMAT_VERSION,
        "method": training.pop("name"),
        "epochs": training.pop("epochs"),
        "training": training,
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
