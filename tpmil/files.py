"""Where files live, and how to write one so that nobody reads it half-written."""

import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from tpmil.errors import TPMILError

_CALLS_AT_ONCE = 32


def at_once[Item, Answer](look: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """`map` for a look at many files. On network storage, each call is a wait of milliseconds."""
    items = list(items)
    if len(items) < 2:
        return list(map(look, items))
    step = -(-len(items) // _CALLS_AT_ONCE)
    parts = [items[start : start + step] for start in range(0, len(items), step)]
    with ThreadPoolExecutor(len(parts)) as pool:
        answers = pool.map(lambda part: list(map(look, part)), parts)
        return [answer for part in answers for answer in part]


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` if the block finishes.

    Unless it is `durable`, a power cut may leave the file damaged, and its reader must notice.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # Hidden, and with a suffix of its own, so that no folder search takes a leftover for a result.
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        if durable:
            _flush(draft, os.O_RDWR)
        draft.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        with suppress(OSError):  # Windows and some network drives cannot flush a folder.
            _flush(path.parent, os.O_RDONLY)


@contextmanager
def output_folder(folder: Path) -> Iterator[None]:
    """Make a folder and keep other commands out of it. The system frees the lock after a kill."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise TPMILError(
            f"Another command is writing to {folder}. Wait for it to end, or choose another folder."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes it on release.
            (folder / ".lock").unlink()
        lock.release()


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_file(content: bytes | memoryview, path: Path, durable: bool = True) -> None:
    with replacing(path, durable) as draft:
        draft.write_bytes(content)


def write_json(content: object, path: Path, durable: bool = True) -> None:
    """Paths are written as text."""
    text = json.dumps(content, indent=2, allow_nan=False, default=os.fspath)
    write_file(f"{text}\n".encode(), path, durable)


def cache_dir() -> Path:
    """The folder for everything that can be computed again."""
    home = os.environ.get("TPMIL_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path("tpmil", appauthor=False)


def data_dir() -> Path:
    """The folder for what must be kept: reviews, settings and encoders supplied by hand."""
    home = os.environ.get("TPMIL_HOME")
    return Path(home) if home else platformdirs.user_data_path("tpmil", appauthor=False)


def app_dir() -> Path:
    """The folder that holds app.py, pages/ and assets/: inside a wheel, or beside the package."""
    package = Path(__file__).parent
    return package / "app" if (package / "app").is_dir() else package.parent


def demo_model_path() -> Path:
    return app_dir() / "assets" / "demo.safetensors"
