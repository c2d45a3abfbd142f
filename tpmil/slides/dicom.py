"""Which DICOM files make up one slide: those in one folder that share a series."""

import functools
from collections import defaultdict
from pathlib import Path

_SERIES_UID = 0x0020000E


def is_dicom(path: Path) -> bool:
    return path.suffix.lower() == ".dcm"


def series_files(path: Path) -> list[Path]:
    """The files of the slide that `path` is part of, sorted."""
    return next((files for files in _series_beside(path) if path in files), [path])


def dicom_id(path: Path) -> str:
    """The folder's name for a slide of several files that has the folder to itself."""
    files = series_files(path)
    if len(files) > 1 and len(_series_beside(path)) == 1:
        return path.absolute().parent.name
    return files[0].stem


def _series_beside(path: Path) -> list[list[Path]]:
    if not path.is_file():
        return []
    return _series_in(path.parent, path.parent.stat().st_mtime_ns)


@functools.lru_cache(maxsize=1024)
def _series_in(folder: Path, _modified: int) -> list[list[Path]]:
    series = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if is_dicom(path) and not path.name.startswith("."):
            series[_series_uid(path)].append(path)
    return list(series.values())


def _series_uid(path: Path) -> str:
    # Imported here because it takes a quarter of a second, and most users have no DICOM.
    from pydicom.filereader import read_partial

    try:
        with path.open("rb") as file:
            header = read_partial(file, stop_when=lambda tag, *_: tag > _SERIES_UID)
        return str(header.SeriesInstanceUID)
    except Exception:  # A damaged file is listed alone, and opening it tells the user why.
        return path.name
