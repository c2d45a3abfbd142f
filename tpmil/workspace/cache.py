"""What has been computed, kept on disk under a key made of all that decided it."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tpmil.analysis.embedding import Embedding
from tpmil.files import cache_dir, replacing
from tpmil.slides.finding import slide_parts
from tpmil.slides.grid import PatchGrid

FEATURES_LIMIT = 20 * 2**30
_RELEASE = version("tpmil")
_PARTS = {"grid": PatchGrid, "embedding": Embedding}

Record = TypeVar("Record")


def key_of(*parts: object) -> str:
    """Another release may find tissue or score it differently, so it is part of every key."""
    return hashlib.sha256(repr((_RELEASE, *parts)).encode()).hexdigest()[:20]


def file_key(path: Path) -> str:
    """Changes when the file, or another of its slide's, does. It reads no pixels, so is quick."""
    stats = (part.stat() for part in slide_parts(path))
    return key_of(path.name, [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats])


def features_path(key: str) -> Path:
    return cache_dir() / "features" / f"{key}.h5"


def result_path(key: str, kind: str) -> Path:
    return cache_dir() / "results" / f"{key}.{kind}"


def trim_features() -> None:
    """Delete the oldest features past the limit. Results are a hundredth their size, and stay."""
    with suppress(FileNotFoundError):  # Another process may be trimming too.
        files = (cache_dir() / "features").glob("[!.]*")
        total = 0
        for path in sorted(files, key=os.path.getmtime, reverse=True):
            total += path.stat().st_size
            if total > FEATURES_LIMIT:
                path.unlink()


def write_record(record: Any, path: Path) -> None:
    """Write a dataclass as an .npz of its arrays, with JSON for the rest."""
    arrays: dict[str, Any] = {}

    def set_aside(array: object) -> dict[str, str]:
        arrays[name := str(len(arrays))] = array
        return {"array": name}

    text = json.dumps(asdict(record), default=set_aside)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, json=text, **arrays)


def read_record(kind: type[Record], path: Path) -> Record | None:
    """None if it is not there. The last few that were read stay in memory."""
    try:
        return _read_record(kind, path, file_key(path))  # type: ignore[arg-type]
    except FileNotFoundError:
        return None


@lru_cache(maxsize=24)
def _read_record(kind: Any, path: Path, version: str) -> Any:
    with np.load(path) as file:
        fields = json.loads(
            file["json"].item(), object_hook=lambda o: file[o["array"]] if "array" in o else o
        )
    for name, value in fields.items():
        if isinstance(value, list | dict):
            fields[name] = tuple(value) if isinstance(value, list) else _PARTS[name](**value)
    return kind(**fields)
