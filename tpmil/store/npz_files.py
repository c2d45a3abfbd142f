"""Dataclasses and arrays as files of the cache. One that is damaged is deleted, and is missing."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from tpmil.analysis.umap_layout import UmapLayout
from tpmil.files import replacing, write_file
from tpmil.slides.grid import PatchGrid
from tpmil.store import cache
from tpmil.store.keys import until_changed

_NESTED = {"grid": PatchGrid, "layout": UmapLayout}


def write_record(record: Any, path: Path) -> None:
    """Write a dataclass as an .npz of its arrays, with JSON for the rest."""
    arrays: dict[str, Any] = {}

    def set_aside(array: object) -> dict[str, str]:
        arrays[name := str(len(arrays))] = array
        return {"array": name}

    text = json.dumps(asdict(record), default=set_aside)
    with replacing(path, durable=False) as draft, draft.open("wb") as file:
        np.savez(file, json=text, **arrays)
    cache.trim_now_and_then()


def read_record[T](kind: type[T], path: Path, remember: bool = True) -> T | None:
    """The last few stay in memory, unless they are not worth it, as those that keep changing."""
    return read_or_discard(lambda: (_remembered if remember else _read_record)(kind, path), path)


def write_array(array: NDArray[Any], path: Path) -> None:
    np.save(buffer := io.BytesIO(), array)  # Given a file, numpy would not say that a disk is full.
    write_file(buffer.getbuffer(), path, durable=False)
    cache.trim_now_and_then()


def read_array(path: Path) -> NDArray[Any] | None:
    # Copy-on-write only because torch will not take a read-only array. Nothing is written.
    return read_or_discard(lambda: np.load(path, mmap_mode="c"), path)


def read_or_discard[T](read: Callable[[], T], path: Path) -> T | None:
    try:
        return read()
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
        cache.discard(path)
    except OSError:
        pass
    return None


def _read_record(kind: Any, path: Path) -> Any:
    with path.open("rb") as opened, np.load(opened) as file:
        fields = json.loads(
            file["json"].item(), object_hook=lambda o: file[o["array"]] if "array" in o else o
        )
    for name, value in fields.items():
        if isinstance(value, list | dict):
            fields[name] = tuple(value) if isinstance(value, list) else _NESTED[name](**value)
    return kind(**fields)


_remembered = until_changed(24)(_read_record)
