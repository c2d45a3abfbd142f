"""What `--model` names: a checkpoint, or a training run with its folds."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd

from tpmil.errors import TPMILError, check_version
from tpmil.model.checkpoint import read_checkpoint
from tpmil.model.model import Model
from tpmil.tables import read_table

FORMAT_VERSION = 1
SETTINGS = "run.json"
FINAL_MODEL = "model.safetensors"
ROLES = "splits.csv"
_ROLE_COLUMNS = ["slide_id", "case_id", "fold", "role"]

_TRAINED_ON = (
    "The model was trained on this patient and no fold held them out, "
    "so the result may look better than it would for a new patient."
)


def fold_path(run: Path, fold: int) -> Path:
    return run / f"fold_{fold}.safetensors"


def read_settings(run: Path) -> dict[str, Any]:
    """What a run's folder says about how it was trained. One from a newer release is refused."""
    try:
        settings = json.loads((run / SETTINGS).read_bytes())
        check_version(str(run), settings["format"], FORMAT_VERSION)
    except (KeyError, TypeError, ValueError) as error:
        raise TPMILError(f"{run / SETTINGS} is not as `tpmil train` wrote it.") from error
    return settings


def barcode_patient(slide_id: str) -> str | None:
    """The patient that a TCGA barcode names in its first twelve characters."""
    match = re.match(r"TCGA-\w\w-\w{4}(?![A-Z0-9])", slide_id.upper())
    return match[0] if match else None


@dataclass(frozen=True)
class Run:
    """`model` is the one trained on the whole cohort. A lone checkpoint is a run without folds."""

    path: Path
    model: Model
    _folds: dict[int, Model] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.path.name if self.path.is_dir() else self.path.stem

    @cached_property
    def roles(self) -> pd.DataFrame:
        """Each slide's `role` (train, val or test) in each `fold`; no rows for a checkpoint."""
        # A run that has lost the table must not pass its training patients off as new ones.
        if not any((self.path / name).is_file() for name in (ROLES, SETTINGS)):
            return pd.DataFrame(columns=_ROLE_COLUMNS, dtype=str)
        try:
            return read_table(self.path / ROLES)[_ROLE_COLUMNS]
        except (FileNotFoundError, KeyError, ValueError) as error:
            raise TPMILError(
                f"{self.path / ROLES} is missing, or is not as `tpmil train` wrote it. "
                f"Restore it, or use {self.path / FINAL_MODEL} alone."
            ) from error

    def model_for(self, slide_id: str, case_id: str | None = None) -> tuple[Model, str]:
        """The model that gives this slide a fair score, and a sentence if that needs saying."""
        patients, tests = self._index
        slide_id, barcode = _spelt(slide_id), barcode_patient(slide_id) or ""
        names = ("slide", slide_id), ("case", _spelt(case_id or "")), ("barcode", barcode)
        patient = next((patients[name] for name in names if name in patients), None)
        if patient is None:
            return self.model, ""
        if ("case", patient) not in tests:
            return self.model, _TRAINED_ON
        # Fixed splits may test a patient more than once, and on different slides.
        fold = tests.get(("slide", slide_id), tests["case", patient])
        return self._fold(fold), (
            f"This patient is in the training cohort, so the slide was scored by fold {fold}, "
            "which never saw them."
        )

    @cached_property
    def _index(self) -> tuple[dict[tuple[str, str], str], dict[tuple[str, str], int]]:
        """The patient behind each name, and the first fold that tested each slide and patient."""
        patients: dict[tuple[str, str], str] = {}
        tests: dict[tuple[str, str], int] = {}
        for slide, case, fold, role in self.roles.sort_values("fold").itertuples(index=False):
            names = ("slide", _spelt(slide)), ("case", _spelt(case))
            barcode = barcode_patient(slide) or barcode_patient(case)
            for name in (*names, ("barcode", barcode)) if barcode else names:
                patients.setdefault(name, _spelt(case))
            for name in names if role == "test" else ():
                tests.setdefault(name, int(fold))
        return patients, tests

    def _fold(self, fold: int) -> Model:
        if fold not in self._folds:
            path = fold_path(self.path, fold)
            if not path.is_file():
                raise TPMILError(
                    f"{path} is missing, and only that fold can score this patient fairly. "
                    f"Restore it, or use {self.path / FINAL_MODEL} alone."
                )
            self._folds[fold] = read_checkpoint(path)
        return self._folds[fold]


def _spelt(name: str) -> str:
    """The same however a file system or a person writes its accents and capitals."""
    return normalize("NFC", name).casefold()


def load_model(path: Path | str) -> Run:
    """Load a checkpoint, or the folder that `tpmil train` wrote."""
    path = Path(path)
    if (path / SETTINGS).is_file():
        read_settings(path)
    checkpoint = path / FINAL_MODEL if path.is_dir() else path
    if not checkpoint.is_file():
        raise TPMILError(f"There is no checkpoint or finished training run at {path}.")
    return Run(path, read_checkpoint(checkpoint))
