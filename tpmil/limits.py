"""Refusing a file that is too large before any of it is loaded. See docs/reference/limits.md."""

from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from tpmil.errors import TPMILError


def check_size(path: Path, limit: int, kind: str, loaded_bytes: int = 0) -> None:
    """`kind` is what the file should be, such as "sheet". `loaded_bytes` is its size in memory."""
    try:
        stored_bytes = _unpacked_bytes(path)
    except OSError as error:
        raise TPMILError(f"{path} cannot be opened: {error.strerror}.") from error
    check_bytes(path.name, max(stored_bytes, loaded_bytes), limit, kind)


def check_bytes(name: str, count: int, limit: int, kind: str) -> None:
    if count > limit:
        size = f"{limit // 10**9} GB" if limit >= 10**9 else f"{limit // 10**6} MB"
        raise TPMILError(f"{name} holds more than {size}, which is the limit for a {kind}.")


def _unpacked_bytes(path: Path) -> int:
    """Excel's and PyTorch's files are zip archives, which may hold far more than their size."""
    with path.open("rb") as file, suppress(BadZipFile):  # Its reader will say what is wrong.
        if file.read(2) == b"PK":
            return sum(member.file_size for member in ZipFile(file).infolist())
    return path.stat().st_size
