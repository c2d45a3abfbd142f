"""The models that are taught in the app. Each is a new file, beside a note of its origin."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Lock

from tpmil.annotations.annotation import Annotation, identity_of
from tpmil.errors import TPMILError
from tpmil.files import write_json
from tpmil.model.model import Model
from tpmil.pipeline.slide.task import SlideTask
from tpmil.pipeline.teach import teach
from tpmil.store.keys import key_of
from tpmil.ui.state.library import library
from tpmil.ui.state.trainings import NOT_ALLOWED, numbered, trainings

Marked = Mapping[SlideTask, Sequence[Annotation]]

_lock = Lock()


@dataclass(frozen=True)
class Lineage:
    """`earlier` was in use when it was taught, and `first` before any teaching. None stands for
    tissue patterns. If it `corrects`, it began with the map of `first`.

    `regions` is the key of all that it was taught, and `notes` say what was left out.
    """

    earlier: Path | None
    first: Path | None
    corrects: bool = False
    regions: str = ""
    notes: tuple[str, ...] = ()


def lineage_of(model: Path | None) -> Lineage | None:
    """None unless it was taught here."""
    if model and model.parent == _folder():
        with suppress(OSError, ValueError, KeyError, TypeError):
            found = json.loads(model.with_suffix(".json").read_bytes())
            found |= {name: found[name] and Path(found[name]) for name in ("earlier", "first")}
            return Lineage(**found)
    return None


def named_map(path: Path | None) -> Model | None:
    """The model, if it is still there and has a map whose classes have names."""
    if not (path and library().model_summary(path)):
        return None
    model = library().run(path).model
    return model if model.prototypes else None


def regions_key(marked: Marked) -> str:
    return key_of(sorted((task.record.key, identity_of(own)) for task, own in marked.items()))


def teach_model(marked: Marked, current: Path | None, corrects: bool, name: str) -> Path:
    """Always from the start with all the regions, so that deleting one takes its effect away."""
    if not trainings().allowed:
        raise TPMILError(NOT_ALLOWED)
    first = (lineage_of(current) or Lineage(None, current)).first
    base = named_map(first) if corrects else None
    with _lock:
        paths = (path.with_name(f"{path.name}.safetensors") for path in numbered(_folder(), name))
        path = next(path for path in paths if not path.exists())
        notes = teach(marked, base, path)
        lineage = Lineage(current, first, corrects, regions_key(marked), notes)
        write_json(asdict(lineage), path.with_suffix(".json"))
    return path


def _folder() -> Path:
    return library().workspace / "taught"
