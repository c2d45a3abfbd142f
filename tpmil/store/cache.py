"""The cache's folders and its limit: what stays on disk, and what goes first."""

import os
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from cachetools.func import ttl_cache

from tpmil.errors import TPMILError
from tpmil.files import at_once, cache_dir

# Each folder takes up to this share of the limit, out of what those before it have left. Results
# are small and come first, so they outlast the features that they were made from.
_SHARES = {"results": 0.5, "views": 0.05, "indexes": 0.15, "shifted": 0.15, "features": 1}
_ABANDONED_SECONDS = 3600


def path_of(folder: str, name: str) -> Path:
    """Files whose names agree up to the first dot are kept and deleted together."""
    return cache_dir() / folder / name


def files(folder: str) -> dict[Path, os.stat_result]:
    found = {}

    def look(path: Path) -> None:
        with suppress(FileNotFoundError):  # Other processes write and trim here too.
            found[path] = path.stat()

    with suppress(OSError):
        at_once(look, (cache_dir() / folder).iterdir())
    return found


def size() -> int:
    return sum(stat.st_size for folder in _SHARES for stat in files(folder).values())


def limit() -> int:
    """The most bytes that the cache may hold: by default, half of what its disk has for it."""
    text = os.environ.get("TPMIL_CACHE_GB")
    if not text:
        disk = next(filter(os.path.exists, (cache_dir(), *cache_dir().absolute().parents)))
        return (shutil.disk_usage(disk).free + size()) // 2
    with suppress(ValueError, OverflowError):
        if (most := int(float(text) * 1e9)) > 0:
            return most
    raise TPMILError(f"TPMIL_CACHE_GB is “{text}”. It must be a number of gigabytes, such as 50.")


def note_use(path: Path) -> None:
    """What has gone unused the longest is the first to go."""
    if path.is_relative_to(cache_dir()):
        with suppress(OSError):
            os.utime(path)


def discard(path: Path) -> None:
    """Windows refuses while another process reads or maps the file. A later trim will take it."""
    with suppress(OSError):
        path.unlink()


def trim() -> None:
    left = most = limit()
    for folder, share in _SHARES.items():
        left -= _trim(folder, min(left, share * most))


trim_now_and_then = ttl_cache(1, 60)(trim)
"""For after a small file is written, since a trim looks at every file."""


def clear() -> None:
    for folder in _SHARES:
        for group in _groups(folder):
            for path in group:
                discard(path)


def _trim(folder: str, capacity: float) -> int:
    """Returns the bytes kept. The newest item stays whatever its size: somebody waits for it."""
    total = kept = 0
    for group in _groups(folder):
        total += sum(stat.st_size for stat in group.values())
        if total <= capacity or not kept:
            kept = total
            continue
        for path in group:
            discard(path)
    return kept


def _groups(folder: str) -> list[dict[Path, os.stat_result]]:
    """A folder's files, grouped by key and newest first. Drafts that a kill left are deleted."""
    groups: dict[str, dict[Path, os.stat_result]] = defaultdict(dict)
    for path, stat in files(folder).items():
        if key := path.name.partition(".")[0]:
            groups[key][path] = stat
        elif stat.st_mtime < time.time() - _ABANDONED_SECONDS:
            discard(path)
    return sorted(groups.values(), key=lambda group: -max(s.st_mtime_ns for s in group.values()))
