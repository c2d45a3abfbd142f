"""Finding slides and their files in folders, and naming them."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tpmil.names import name_key
from tpmil.slides.dicom import dicom_id, is_dicom, series_files
from tpmil.slides.readers.unsupported import UNSUPPORTED

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_SCAN_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".ndpi", ".vms", ".vmu", ".scn"),
    *(".mrxs", ".bif", ".svslide", ".czi", ".avs", ".dcm", ".qptiff"),
)
SLIDE_SUFFIXES = (*_SCAN_SUFFIXES, *_PICTURE_SUFFIXES, *UNSUPPORTED)
_ZARR_HEADERS = (
    *(".zgroup", ".zarray", ".zattrs", "zarr.json"),
    *("0/.zarray", "0/.zattrs", "0/zarr.json", "OME/METADATA.ome.xml"),
)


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
    """Files as given, and the slides in each folder. A slide of many files is listed once.

    A slide in an unsupported format is listed too, so that opening it says how to convert it.
    """
    found: list[Path] = []
    for path in inputs:
        is_folder = path.is_dir() and not _is_zarr(path)
        found += _slides_among(find_files([path], SLIDE_SUFFIXES)) if is_folder else [path]
    return one_per_slide(found)


def one_per_slide(files: Iterable[Path]) -> list[Path]:
    slides = _once_each([series_files(path)[0] if is_dicom(path) else path for path in files])
    return _without_converted(slides)


def clashes(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """The IDs that several files share. Case is ignored, as Windows and macOS folders do."""
    groups = defaultdict(list)
    for path in paths:
        groups[name_key(slide_id(path))].append(path)
    return {slide_id(group[0]): group for group in groups.values() if len(group) > 1}


def slide_parts(path: Path) -> list[Path]:
    """The files that hold a slide's pixels. A Zarr's are too many to list, so its headers do."""
    if _is_zarr(path) and path.is_dir():
        return [path / name for name in _ZARR_HEADERS if (path / name).is_file()]
    if path.suffix.lower() == ".mrxs":
        return [path, *sorted(_walk(path.with_suffix(""), (".dat",)))]
    return series_files(path) if is_dicom(path) else [path]


def _is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr"


def _walk(top: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    seen = set()
    for folder, subfolders, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:  # A link back to a folder above would never end.
            subfolders.clear()
            continue
        seen.add(real)
        # A Zarr is a folder of up to millions of files, so it is treated as one file.
        zarrs = {name for name in subfolders if ".zarr" in suffixes and _is_zarr(Path(name))}
        subfolders[:] = sorted(name for name in {*subfolders} - zarrs if not name.startswith("."))
        for name in [*names, *zarrs]:
            if name.lower().endswith(suffixes) and not name.startswith("."):
                yield Path(folder, name)


def _once_each(paths: list[Path]) -> list[Path]:
    first: dict[Path, Path] = {}
    for path in paths:
        first.setdefault(path.absolute(), path)
    return list(first.values())


def _slides_among(files: list[Path]) -> list[Path]:
    # Olympus keeps the pieces of a.vsi in the folder _a_, some of them as TIFFs and JPEGs.
    olympus = {path.with_name(f"_{path.stem}_") for path in files if path.suffix.lower() == ".vsi"}
    if olympus:
        files = [path for path in files if olympus.isdisjoint(path.parents)]
    scans = [path for path in files if path.suffix.lower() not in _PICTURE_SUFFIXES]
    scan_ids = {slide_id(path) for path in scans}
    # MIRAX keeps its pieces in a folder of the slide's name. Hamamatsu VMS keeps them as JPEGs
    # beside it, where Motic keeps its label and macro images.
    pieces = {path.with_suffix("") for path in scans if path.suffix.lower() == ".mrxs"}
    pieces |= {path.parent for path in scans if path.suffix.lower() in (".vms", ".vmu", ".mdsx")}
    pictures = [
        path
        for path in files
        if path.suffix.lower() in _PICTURE_SUFFIXES
        and slide_id(path) not in scan_ids
        and path.parent not in pieces
        and not _is_mask(path)
    ]
    return sorted(scans + pictures)


def _without_converted(slides: list[Path]) -> list[Path]:
    """Leave out each unsupported slide that has a converted copy of the same ID beside it."""
    unsupported = [path for path in slides if path.suffix.lower() in UNSUPPORTED]
    if not unsupported:
        return slides
    taken = {_folder_and_id(path) for path in slides if path.suffix.lower() in _SCAN_SUFFIXES}
    converted = set()
    # A Zarr beside a scanner's file is a conversion left half done, so the original is listed.
    for path in sorted(unsupported, key=_is_zarr):
        if _folder_and_id(path) in taken:
            converted.add(path)
        taken.add(_folder_and_id(path))
    return [path for path in slides if path not in converted]


def _folder_and_id(path: Path) -> tuple[Path, str]:
    folder, name = path.absolute().parent, slide_id(path)
    fills_folder = is_dicom(path) and name == folder.name
    return folder.parent if fills_folder else folder, name.casefold()


def _is_mask(path: Path) -> bool:
    """Whether this is a greyscale or palette PNG."""
    try:
        with path.open("rb") as file:
            start = file.read(26)
    except OSError:
        return False  # Listed, so that opening it tells the user what is wrong.
    return start.startswith(b"\x89PNG") and start[25:] in (b"\x00", b"\x03", b"\x04")
