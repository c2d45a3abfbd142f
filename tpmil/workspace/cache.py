"""What has been computed, kept on disk under a key made of all that decided it."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from tpmil.analysis.result import Analysis
from tpmil.files import cache_dir, replacing
from tpmil.slides.grid import PatchGrid

FEATURES_LIMIT = 20 * 2**30
_RELEASE = version("tpmil")


def key_of(*parts: object) -> str:
    """Another release may find tissue or score it differently, so it is part of every key."""
    return hashlib.sha256(repr((_RELEASE, *parts)).encode()).hexdigest()[:20]


def file_key(path: Path) -> str:
    """Changes when the file is replaced or edited. It reads nothing, so it suits a worklist."""
    stat = path.stat()
    return key_of(path.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def features_path(key: str) -> Path:
    return cache_dir() / "features" / f"{key}.h5"


def result_path(key: str, kind: str) -> Path:
    return cache_dir() / "results" / f"{key}.{kind}"


def trim_features() -> None:
    """Delete the oldest features past the limit. Results are a hundredth their size, and stay."""
    with suppress(FileNotFoundError):  # Another process may be trimming too.
        files = sorted((cache_dir() / "features").glob("*.h5"), key=os.path.getmtime, reverse=True)
        total = 0
        for path in files:
            total += path.stat().st_size
            if total > FEATURES_LIMIT:
                path.unlink()


def write_arrays(arrays: dict[str, Any], path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def write_analysis(analysis: Analysis, path: Path) -> None:
    values = {field.name: getattr(analysis, field.name) for field in fields(analysis)}
    grid = values.pop("grid")
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    plain = json.dumps({name: value for name, value in values.items() if name not in arrays})
    write_arrays({"plain": plain, **arrays, **({} if grid is None else asdict(grid))}, path)


def read_analysis(path: Path) -> Analysis:
    with np.load(path) as file:
        values: dict[str, Any] = dict(file)
    for name, value in json.loads(values.pop("plain").item()).items():
        values[name] = tuple(value) if isinstance(value, list) else value
    grid = PatchGrid(values.pop("coords"), int(values.pop("size"))) if "coords" in values else None
    return Analysis(grid=grid, **values)
