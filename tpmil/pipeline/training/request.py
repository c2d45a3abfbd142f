"""A model to be made from slides: the arguments of one `extract` and of one `train`."""

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from tpmil import versions
from tpmil.cohort.classes import classes_text, resolve_classes
from tpmil.errors import BadOption, TPMILError, check_version
from tpmil.files import write_json
from tpmil.pipeline.provenance import command_line
from tpmil.pipeline.training.options import TrainOptions
from tpmil.slides.identity import last_modified
from tpmil.store.corrections import saved_corrections
from tpmil.store.keys import file_stamp, key_of
from tpmil.training.plan import INPUTS

FORMAT_VERSION = 1
REQUEST = Path(INPUTS, "request.json")
CPU_SAMPLE = 1000

_OF_EXTRACT = "sample", "encoder", "precision", "device"
_OF_TRAIN = (
    "label_column",
    "classes",
    "normal_class",
    "group_by",
    "method",
    "folds",
    "annotations",
    "unmarked",
    "device",
)


@dataclass(frozen=True)
class TrainRequest:
    """`slides` are those in `folder` that are to be encoded into `features`. There are none if the
    features are ready-made. The other fields are the commands' options, and None is their default.
    """

    folder: Path
    slides: tuple[Path, ...]
    labels: tuple[Path, ...]
    features: Path = Path()
    out: Path = Path()
    label_column: str | None = None
    classes: str | None = None
    normal_class: str | None = None
    group_by: str | None = None
    method: str | None = None
    folds: int | None = None
    sample: int | None = None
    encoder: str | None = None
    precision: str | None = None
    device: str | None = None
    annotations: Path | None = None
    unmarked: str | None = None

    @property
    def extract_arguments(self) -> dict[str, Any]:
        return {"out": self.features} | self._given(_OF_EXTRACT)

    @property
    def train_arguments(self) -> dict[str, Any]:
        places = {"features": self.features, "labels": list(self.labels), "out": self.out}
        return places | self._given(_OF_TRAIN)

    @property
    def options(self) -> TrainOptions:
        return TrainOptions.of(self.train_arguments)

    @property
    def commands(self) -> list[str]:
        """They encode the folder's other slides too, which `train` then leaves out."""
        extract = command_line("extract", self.extract_arguments, [self.folder])
        return [extract] * bool(self.slides) + [command_line("train", self.train_arguments)]

    def identity(self) -> str:
        """The same for two requests that would give one model, whatever they call it."""
        files = self.slides or sorted(self.features.rglob("*"))
        return key_of(
            replace(self, out=Path(), labels=()),
            [path.read_bytes() for path in self.labels],
            [last_modified(path) if file_stamp(path) else 0 for path in files],
            saved_corrections(self.slides),
            (versions.TISSUE, versions.ENCODING, versions.TRAINING),
        )

    def _given(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def default_sample(device: torch.device, normal_class: str | None) -> int | None:
    """A GPU has time for whole slides, and against normal slides a sample can miss the tumour."""
    return CPU_SAMPLE if device.type == "cpu" and normal_class is None else None


def classes_option(class_of: Mapping[str, str]) -> str | None:
    """The `classes` that give each label its class, and leave out those whose class is ""."""
    if all(label == name for label, name in class_of.items()):
        return None
    wanted: dict[str, list[str]] = {}
    for label, name in class_of.items():
        if name:
            wanted.setdefault(name, []).append(label)
    if len(wanted) < 2:
        raise TPMILError("Training needs two classes. Keep at least two of the labels apart.")
    with suppress(BadOption):
        if resolve_classes(text := classes_text(wanted), class_of) == wanted:
            return text
    raise TPMILError("Give the merged or renamed classes names without a comma or an equals sign.")


@dataclass(frozen=True)
class SavedRequest:
    """`identity` is what the request's was as it began. `training_seconds` is the estimate then."""

    request: TrainRequest
    identity: str
    training_seconds: float | None = None


def save_request(request: TrainRequest, training_seconds: float | None = None) -> SavedRequest:
    """Write it into the run's folder with copies of its sheets, which may later be edited."""
    folder, identity, copies = request.out / INPUTS, request.identity(), list[Path]()
    folder.mkdir(parents=True, exist_ok=True)
    for name, sheet in zip(("labels", "labels-2"), request.labels, strict=False):
        copies.append(shutil.copyfile(sheet, folder / f"{name}{sheet.suffix}"))
    saved = SavedRequest(replace(request, labels=tuple(copies)), identity, training_seconds)
    write_json({"format": FORMAT_VERSION, **asdict(saved)}, request.out / REQUEST)
    return saved


def load_request(path: Path) -> SavedRequest:
    """The run is wherever the file now lies, so its folder can be renamed."""
    content, out = json.loads(path.read_bytes()), path.parents[1]
    check_version(str(path), content.pop("format"), FORMAT_VERSION)
    fields = content.pop("request")
    fields |= {
        "folder": Path(fields["folder"]),
        "slides": tuple(map(Path, fields["slides"])),
        "labels": tuple(out / INPUTS / Path(sheet).name for sheet in fields["labels"]),
        "features": Path(fields["features"]),
        "out": out,
        "annotations": fields.get("annotations") and Path(fields["annotations"]),
    }
    return SavedRequest(TrainRequest(**fields), **content)
