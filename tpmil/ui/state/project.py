"""What a tab has open."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Project:
    """A folder of slides and a model, with their label sheet and ready-made features if any.

    Without a `model`, it shows the folder's tissue patterns. `label_map` has pairs of a label in
    the sheet and the model's class that it stands for.
    """

    slides: Path
    model: Path | None = None
    sheet: Path | None = None
    label_column: str | None = None
    features: Path | None = None
    label_map: tuple[tuple[str, str], ...] = ()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Project:
        names = "slides", "model", "sheet", "features"
        values: dict[str, Any] = {name: Path(fields[name]) for name in names if fields.get(name)}
        values["label_map"] = tuple(map(tuple, fields.get("label_map", ())))
        return cls(**fields | values)


def named_path(variable: str) -> Path | None:
    """What the app was started with: TPMIL_SLIDES or TPMIL_MODELS."""
    return Path(text).absolute() if (text := os.environ.get(variable)) else None
