"""What a tab has open."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Project:
    """A folder of slides and a model, with their label sheet and ready-made features if any."""

    slides: Path
    model: Path
    sheet: Path | None = None
    label_column: str | None = None
    features: Path | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Project":
        paths: dict[str, Any] = {
            name: Path(text) for name, text in fields.items() if text and name != "label_column"
        }
        return cls(**fields | paths)


def named_path(variable: str) -> Path | None:
    """What the app was started with: TPMIL_SLIDES or TPMIL_MODELS."""
    return Path(text).absolute() if (text := os.environ.get(variable)) else None
