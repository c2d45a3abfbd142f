"""What `--model` names: a checkpoint, or a training run with its folds."""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tpmil.errors import TPMILError, check_version
from tpmil.model.checkpoint import read_checkpoint
from tpmil.model.model import Model
from tpmil.names import barcode_patient, loose_key, name_key
from tpmil.tables import read_table

FORMAT_VERSION = 1
SETTINGS = "run.json"
FINAL_MODEL = "model.safetensors"
ROLES = "splits.csv"
PREDICTIONS = "predictions.csv"
PATIENTS = "patients.csv"
METRICS = "metrics.json"
HISTORY = "history.csv"

_FOLD_NAME = re.compile(r"fold_\d+\.safetensors")
_ROLE_COLUMNS = ["slide_id", "case_id", "fold", "role"]
_USE_ALONE = f"Restore it, or copy {FINAL_MODEL} to another folder to use it on new patients only."


@dataclass(frozen=True)
class Scorer:
    """The model for one slide. `fold` is set if it is the fold that held the patient out.

    `patient` is the `name_key` of the slide's patient, if the run knows them.
    """

    model: Model
    fold: int | None = None
    saw_patient: bool = False
    patient: str = field(default="", compare=False)

    @property
    def note(self) -> str:
        if self.fold is not None:
            return (
                "This patient was in the training set, so a model trained without them gave this "
                f"result (cross-validation fold {self.fold})."
            )
        return self.saw_patient * (
            "The model was trained on this patient, so the result may look better than it would "
            "for a new patient."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """`model` is the one trained on the whole cohort. A lone checkpoint is a run without folds.

    `roles` has each slide's role (train, val, test or unused) in each fold. `features` is the
    folder that it was trained on. All of it is in memory, so overwriting its files changes nothing.
    """

    path: Path
    model: Model
    folds: dict[int, Model] = field(default_factory=dict)
    roles: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_ROLE_COLUMNS))
    features: Path | None = None

    def __repr__(self) -> str:
        return f"<Run {self.model.name}: {', '.join(self.model.classes or self.model.prototypes)}>"

    @property
    def key(self) -> str:
        """The same wherever it is copied. A run differs from a lone copy of its checkpoint."""
        return self.model.key + "-run" * bool(len(self.roles))

    @property
    def metrics(self) -> dict[str, Any]:
        return json.loads((self.path / METRICS).read_bytes())

    @property
    def predictions(self) -> pd.DataFrame:
        return read_table(self.path / PREDICTIONS)

    def scorer_for(self, slide_id: str, case_id: str = "") -> Scorer:
        """The model that gives this slide a fair score."""
        patients, test_folds = self._index
        slide = "slide", name_key(slide_id)
        names = (
            slide,
            ("case", name_key(case_id)),
            ("number", loose_key(case_id)),
            ("barcode", barcode_patient(slide_id) or ""),
        )
        patient = next((patients[name] for name in names if name in patients), None)
        if patient is None or ("case", patient) not in test_folds:
            return Scorer(self.model, saw_patient=patient is not None, patient=patient or "")
        # Fixed splits may test a patient more than once, and on different slides.
        fold = test_folds.get(slide, test_folds["case", patient])
        if fold not in self.folds:
            raise TPMILError(
                f"{fold_path(self.path, fold)} is missing or damaged, and only that model can "
                f"score this patient fairly. {_USE_ALONE}"
            )
        return Scorer(self.folds[fold], fold, patient=patient)

    @cached_property
    def _index(self) -> tuple[dict[tuple[str, str], str], dict[tuple[str, str], int]]:
        """The patient behind each name, and the first fold that tested each slide and patient."""
        patients: dict[tuple[str, str], str] = {}
        test_folds: dict[tuple[str, str], int] = {}
        for slide, case, fold, role in self.roles.sort_values("fold").itertuples(index=False):
            names = ("slide", name_key(slide)), ("case", name_key(case))
            barcode = barcode_patient(slide) or barcode_patient(case)
            for name in (*names, ("barcode", barcode)) if barcode else names:
                patients.setdefault(name, name_key(case))
            for name in names if role == "test" else ():
                test_folds.setdefault(name, int(fold))
        # Spreadsheets turn 007 into 7. That names a patient unless the run has two such.
        numbers = {name_key(case): loose_key(case) for case in self.roles.case_id}
        sharing = Counter(numbers.values())
        patients |= {("number", n): case for case, n in numbers.items() if sharing[n] == 1}
        return patients, test_folds


def load_model(path: Path | str) -> Run:
    """Load a checkpoint, or the folder that `tpmil train` wrote."""
    path = model_path(Path(path).absolute())
    checkpoint = checkpoint_of(path)
    folder = run_of(checkpoint)
    settings = read_settings(folder) if folder and (folder / SETTINGS).is_file() else {}
    if not checkpoint.is_file():
        raise TPMILError(f"There is no model or finished training run at {path}.")
    model = read_checkpoint(checkpoint)
    if model.is_patterns:
        raise TPMILError(
            f"{checkpoint.name} holds a folder's tissue patterns, which give no prediction. Choose "
            "a trained model."
        )
    model = replace(model, name=checkpoint.parent.name) if checkpoint.name == FINAL_MODEL else model
    if not folder:
        return Run(path, model)
    roles, features = _read_roles(folder), settings.get("features")
    paths = {int(fold): fold_path(folder, fold) for fold in roles.fold.unique()}
    if path.is_dir():
        about: dict[str, Any] = {"name": model.name, "description": model.description}
        folds = {}
        for fold, file in paths.items():
            with suppress(TPMILError, OSError):  # `scorer_for` refuses this fold's patients.
                folds[fold] = replace(read_checkpoint(file), **about)
    else:  # One fold was chosen. It scores every slide, and says whose patient it has seen.
        folds = {fold: model for fold in paths if paths[fold] == path}
        roles = roles[roles.fold.isin(folds)]
        roles = roles[roles.case_id.isin(roles.case_id[roles.role != "unused"])]
    return Run(path, model, folds, roles, features and Path(features))


def is_run(folder: Path) -> bool:
    return (folder / ROLES).is_file() or (folder / SETTINGS).is_file()


def run_of(checkpoint: Path) -> Path | None:
    """The run that wrote this checkpoint. Any other file that lies in its folder stands alone."""
    is_own = checkpoint.name == FINAL_MODEL or _FOLD_NAME.fullmatch(checkpoint.name)
    return checkpoint.parent if is_own and is_run(checkpoint.parent) else None


def checkpoint_of(path: Path) -> Path:
    return path / FINAL_MODEL if path.is_dir() else path


def model_path(path: Path) -> Path:
    """A run's final checkpoint stands for the run, or it would score its own training patients.

    A link to one of a run's checkpoints stands for that checkpoint.
    """
    given = checkpoint_of(path)
    for checkpoint in given, Path(os.path.realpath(given)):
        if run := run_of(checkpoint):
            return run if checkpoint.name == FINAL_MODEL else checkpoint
    return path


def fold_path(run: Path, fold: int) -> Path:
    return run / f"fold_{fold}.safetensors"


def read_settings(run: Path) -> dict[str, Any]:
    """What a run's folder says about how it was trained. One from a newer release is refused."""
    try:
        settings = json.loads((run / SETTINGS).read_bytes())
        check_version(str(run), settings["format"], FORMAT_VERSION)
    except (KeyError, TypeError, ValueError) as error:
        raise TPMILError(f"{run / SETTINGS} is damaged, or has been edited.") from error
    return settings


def _read_roles(run: Path) -> pd.DataFrame:
    """A run that has lost this table must not pass its training patients off as new ones."""
    try:
        return read_table(run / ROLES)[_ROLE_COLUMNS]
    except (FileNotFoundError, KeyError, ValueError) as error:
        raise TPMILError(
            f"{run / ROLES} is missing or damaged, or has been edited. {_USE_ALONE}"
        ) from error
