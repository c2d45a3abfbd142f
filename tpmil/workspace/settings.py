"""What the app remembers from one start to the next."""

import json
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tpmil.files import data_dir, write_json
from tpmil.slides.finding import content_key
from tpmil.workspace.fence import FENCE
from tpmil.workspace.library import Choice
from tpmil.workspace.task import Task

_RECENT = 30


class Settings:
    """One JSON file, which every browser tab shares."""

    def __init__(self) -> None:
        self._path, self._lock = data_dir() / "settings.json", threading.RLock()
        self._values = self._saved()

    @property
    def recent(self) -> list[Choice]:
        """Latest first. A shared app does not show what its owner has had open elsewhere."""
        return [c for c in self._all_recent if FENCE.allows(c.slides, c.model, c.sheet, c.features)]

    @property
    def _all_recent(self) -> list[Choice]:
        return [Choice(**_with_paths(fields)) for fields in self._values.get("recent", [])]

    def remember(self, choice: Choice) -> None:
        with self._lock:
            choices = [choice, *(other for other in self._all_recent if other != choice)]
            self._note("recent", [asdict(each) for each in choices[:_RECENT]])

    @property
    def evaluations(self) -> list[Path]:
        return [Path(path) for path in self._values.get("evaluations", [])]

    def add_evaluations(self, folders: list[Path]) -> None:
        with self._lock:
            self._note("evaluations", list(dict.fromkeys([*self.evaluations, *folders])))

    @property
    def fast(self) -> bool:
        return self._values.get("fast", False)

    @fast.setter
    def fast(self, on: bool) -> None:
        self._note("fast", on)

    @property
    def reviewer(self) -> str:
        """Nobody in a shared app, where one visitor must not sign with the name of the last."""
        return "" if FENCE.is_up else self._values.get("reviewer", "")

    @reviewer.setter
    def reviewer(self, name: str) -> None:
        if not FENCE.is_up:
            self._note("reviewer", name)

    def scale_of(self, slide: Path) -> float | None:
        """The µm/px that someone gave this slide, wherever it has been moved since."""
        scales = self._values.get("scales", {}).get(str(slide.stat().st_size))
        return scales and scales.get(content_key(slide))

    def set_scale(self, slide: Path, mpp: float | None) -> None:
        # Filed by size first, so that a worklist need not read the slides that have none.
        size, scale = str(slide.stat().st_size), {content_key(slide): mpp}
        with self._lock:
            scales = self._saved().get("scales", {})
            change = {"scales": scales | {size: scales.get(size, {}) | scale}}
            # A scale decides results, so one that was not saved is not used.
            write_json(self._saved() | change, self._path)
            self._values |= change

    def _saved(self) -> dict[str, Any]:
        """Read again before each write, for another app may be using the same file."""
        return json.loads(self._path.read_bytes()) if self._path.exists() else {}

    def _note(self, name: str, value: object) -> None:
        """For conveniences, which on a full disk last until the app ends, and stop nothing."""
        with self._lock, suppress(OSError):
            self._values[name] = value
            write_json(self._saved() | {name: value}, self._path)


def keep_queue(tasks: list[Task]) -> None:
    names = "model", "slide", "features", "case_id", "mpp"
    write_json([{name: getattr(task, name) for name in names} for task in tasks], _queue_path())


def kept_queue() -> list[Task]:
    path = _queue_path()
    rows = json.loads(path.read_bytes()) if path.exists() else []
    return [Task(**_with_paths(fields)) for fields in rows]


def _queue_path() -> Path:
    return data_dir() / "queue.json"


def _with_paths(fields: dict[str, Any]) -> dict[str, Any]:
    names = "slides", "slide", "model", "sheet", "features"
    return fields | {name: Path(fields[name]) for name in names if fields.get(name)}
