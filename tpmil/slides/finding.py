"""Finding slides in folders, naming them, and telling one file's content from another's."""

import hashlib
import os
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tpmil.names import name_key
from tpmil.slides.dicom import dicom_id, is_dicom, series_files

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".ndpi", ".vms", ".vmu", ".scn"),
    *(".mrxs", ".bif", ".svslide", ".czi", ".avs", ".dcm"),
    *_PICTURE_SUFFIXES,
)

_KEY_CHUNKS = 16
_KEY_CHUNK_BYTES = 2**16


def slide_id(path: Path | str) -> str:
    """The name without its extension, or the folder's name for a DICOM slide that fills one."""
    path = Path(path)
    if is_dicom(path):
        return dicom_id(path)
    if path.stem.lower().endswith(".ome") and path.suffix.lower() in SLIDE_SUFFIXES:
        return path.stem[: -len(".ome")]
    return path.stem


def find_files(inputs: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Files as given, and from each folder, sorted, all that end in a lower-case suffix."""
    found: list[Path] = []
    for path in inputs:
        found += sorted(_walk(path, tuple(suffixes))) if path.is_dir() else [path]
    return _once_each(found)


def find_slides(inputs: Iterable[Path]) -> list[Path]:
    """Files as given, and the slides in each folder. A slide of many files is listed once."""
    found: list[Path] = []
    for path in inputs:
        found += _slides_among(find_files([path], SLIDE_SUFFIXES)) if path.is_dir() else [path]
    return _once_each([series_files(path)[0] if is_dicom(path) else path for path in found])


def clashes(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """The IDs that several files share. Case is ignored, as Windows and macOS folders do."""
    groups = defaultdict(list)
    for path in paths:
        groups[name_key(slide_id(path))].append(path)
    return {slide_id(group[0]): group for group in groups.values() if len(group) > 1}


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


def slide_parts(path: Path) -> list[Path]:
    """The files that hold a slide's pixels."""
    if path.suffix.lower() == ".mrxs":
        return [path, *sorted(_walk(path.with_suffix(""), (".dat",)))]
    return series_files(path) if is_dicom(path) else [path]


def _walk(top: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    seen = set()
    for folder, subfolders, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:  # A link back to a folder above would never end.
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in names:
            if name.lower().endswith(suffixes) and not name.startswith("."):
                yield Path(folder, name)


def _once_each(paths: list[Path]) -> list[Path]:
    first: dict[Path, Path] = {}
    for path in paths:
        first.setdefault(path.absolute(), path)
    return list(first.values())


def _slides_among(files: list[Path]) -> list[Path]:
    scans = [path for path in files if path.suffix.lower() not in _PICTURE_SUFFIXES]
    scan_ids = {slide_id(path) for path in scans}
    # MIRAX keeps its pieces in a folder of the slide's name, and Hamamatsu VMS as JPEGs beside it.
    pieces = {path.with_suffix("") for path in scans if path.suffix.lower() == ".mrxs"}
    pieces |= {path.parent for path in scans if path.suffix.lower() in (".vms", ".vmu")}
    pictures = [
        path
        for path in files
        if path.suffix.lower() in _PICTURE_SUFFIXES
        and slide_id(path) not in scan_ids
        and path.parent not in pieces
        and not _is_mask(path)
    ]
    return sorted(scans + pictures)


def _is_mask(path: Path) -> bool:
    """Whether this is a greyscale or palette PNG."""
    try:
        with path.open("rb") as file:
            start = file.read(26)
    except OSError:
        return False  # Listed, so that opening it tells the user what is wrong.
    return start.startswith(b"\x89PNG") and start[25:] in (b"\x00", b"\x03", b"\x04")
