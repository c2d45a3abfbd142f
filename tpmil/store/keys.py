"""Keys: short names for all that decided a stored thing. See docs/reference/architecture.md."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import TypeVar, cast

from cachetools import LRUCache, cached

from tpmil.files import cache_dir, write_json
from tpmil.slides.finding import slide_parts
from tpmil.slides.identity import content_key, last_modified

Reader = TypeVar("Reader", bound=Callable[..., object])


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def file_stamp(path: Path) -> tuple[tuple[int, int, int], ...]:
    """Sizes and times, which change whenever a slide's files may have. Empty if it is gone."""
    try:
        stats = [part.stat() for part in slide_parts(path)]
    except OSError:
        return ()
    return tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)


def until_changed(
    size: int, files: Callable[[Path], Iterable[Path]] = lambda path: [path]
) -> Callable[[Reader], Reader]:
    """Keep a function's last few answers, each until the files of one of its paths change."""

    def key(*arguments: object) -> tuple[object, ...]:
        paths = (file for each in arguments if isinstance(each, Path) for file in files(each))
        return *arguments, *map(file_stamp, paths)

    return cast(Callable[[Reader], Reader], cached(LRUCache(size), key, Lock()))


def content_of(path: Path) -> str:
    """`content_key`, remembered on disk: a worklist cannot read a megabyte of every slide."""
    memo, stamp, known = _memo_path(path), key_of(path, file_stamp(path)), {}
    with suppress(OSError, ValueError):
        known = json.loads(memo.read_bytes())
    if stamp not in known:
        known[stamp] = content_key(path)
        with suppress(OSError):
            write_json(known, memo, durable=False)
    return known[stamp]


def fingerprint(path: Path) -> str:
    """Names a file's content. That is only sampled, so its time shows an edit between samples."""
    return key_of(content_of(path), last_modified(path))


def is_new(path: Path) -> bool:
    """Whether no file of this size and time has been fingerprinted, so that none has a result."""
    return not os.path.exists(_memo_path(path))  # noqa: PTH110 (pathlib's raises if it may not look)


def _memo_path(path: Path) -> Path:
    return cache_dir() / "fingerprints" / f"{key_of([s[:2] for s in file_stamp(path)])}.json"
