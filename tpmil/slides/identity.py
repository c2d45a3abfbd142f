"""Telling one slide's file from another's, and from what it was before."""

import hashlib
import zlib
from pathlib import Path

from tpmil.slides.finding import slide_parts

_KEY_CHUNKS = 16
_KEY_CHUNK_BYTES = 2**16


def place_key(path: Path) -> str:
    """Stands for where a file lies, without its folders' names, which could identify a patient."""
    return hashlib.sha256(bytes(path.absolute())).hexdigest()[:12]


def content_key(path: Path) -> str:
    """A hash of sizes and sampled bytes, which survives a move or a copy."""
    digest = hashlib.sha256()
    for part in slide_parts(path):
        size = part.stat().st_size
        digest.update(str(size).encode())
        last = max(0, size - _KEY_CHUNK_BYTES)
        with part.open("rb") as file:
            for offset in sorted({last * i // (_KEY_CHUNKS - 1) for i in range(_KEY_CHUNKS)}):
                file.seek(offset)
                digest.update(file.read(_KEY_CHUNK_BYTES))
    return digest.hexdigest()[:20]


def last_modified(path: Path) -> int:
    """When any of a slide's files last changed, in nanoseconds."""
    return max(part.stat().st_mtime_ns for part in slide_parts(path))


def checksum(path: Path) -> int:
    """A checksum of every byte of a slide, for when `content_key` leaves a doubt."""
    value = 0
    for part in slide_parts(path):
        with part.open("rb") as file:
            while block := file.read(2**20):
                value = zlib.crc32(block, value)
    return value
