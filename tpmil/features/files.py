"""Feature files: one bag each."""

import io
import math
import pickle
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError

import h5py
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil.errors import TPMILError, check_version
from tpmil.features import foreign
from tpmil.features.arrays import is_other_array, load_arrays
from tpmil.features.bag import Bag
from tpmil.features.recipe import Recipe
from tpmil.files import cache_dir, replacing
from tpmil.limits import check_size
from tpmil.slides.finding import clashes, find_files
from tpmil.slides.grid import PatchGrid
from tpmil.slides.identity import content_key, place_key

FORMAT_VERSION = 2
"""Only samples are written as 2, so that 0.1.0 refuses them and still opens whole slides."""
MAX_BYTES = 8 * 10**9
# Best first: CLAM writes each slide as both .h5 and .pt, and only the .h5 has coordinates.
FEATURE_SUFFIXES = (".h5", ".pt", ".csv", ".npy")

_ATTRIBUTES = (
    *("lost", "precision", "synthetic", "tissue_version", "encoding_version"),
    *("slide_key", "slide_place", "slide_modified", "slide_checksum", "inked", "keeps_ink"),
    *("sampled_from", "scan_x", "scan_y"),
)
_NOT_FEATURES = (
    pickle.UnpicklingError,
    AttributeError,
    EOFError,
    IndexError,
    KeyError,
    OSError,
    RuntimeError,
    TokenError,
    TypeError,
    ValueError,
)


def write_bag(bag: Bag, path: Path) -> None:
    """Write a bag with the datasets of CLAM's and TRIDENT's .h5 files, and its recipe."""
    assert bag.grid is not None
    features = bag.features.contiguous().numpy()
    # Made in memory, because HDF5 cannot close a file on a full disk, and then crashes.
    with h5py.File(head := io.BytesIO(), "w") as file:
        file["coords"] = bag.grid.coords
        file["coords"].attrs["patch_size_level0"] = bag.grid.size
        version = FORMAT_VERSION if bag.sampled_from else 1
        file.attrs.update(tpmil_format=version, recipe=bag.recipe.to_json())
        file.attrs.update({name: getattr(bag, name) for name in _ATTRIBUTES})
        # The features come last, and HDF5 only reserves their space, so memory holds them once.
        dataset = file.create_dataset("features", features.shape, features.dtype)
        dataset[0] = features[0]
        start = dataset.id.get_offset()
    with replacing(path) as draft, draft.open("wb") as out:
        out.write(head.getbuffer())
        out.seek(start)
        out.write(features.data)


def check_replaceable(path: Path, recipe: Recipe, slide: Path) -> None:
    """Refuse to overwrite another slide's features, or those made in another way."""
    if not path.exists():
        return
    earlier = read_header(path) or read_bag(path)
    if earlier.recipe.weights is None or earlier.recipe.conflicts(recipe):
        held = "features made in another way"
    # A slide may have been moved, or replaced where it lies. With both changed, it is a namesake.
    elif earlier.slide_key != content_key(slide) and earlier.slide_place != place_key(slide):
        held = f"the features of another slide called {earlier.slide_id}"
    else:
        return
    raise TPMILError(
        f"{path} holds {held}, which would be lost. Choose another folder, or delete it first."
    )


def read_bag(path: Path, slide_mpp: float | None = None) -> Bag:
    """Read a feature file. `slide_mpp` places the patches of a file that counts in microns."""
    if not path.is_file():
        raise TPMILError(f"There is no file at {path}.")
    _check_size(path)
    try:
        bag = _read(path, slide_mpp)
    except _NOT_FEATURES as error:
        raise TPMILError(
            f"{path.name} is damaged, or is not a feature file: one from TPMIL, CLAM, TRIDENT, "
            "STAMP or DSMIL, or a saved array, or a saved dict with the key “features”."
        ) from error
    if bag.features.ndim != 2:
        raise TPMILError(
            f"{path.name} holds features of shape {list(bag.features.shape)}, not a row per patch."
        )
    if not bag.features.numel():
        raise TPMILError(f"{path.name} holds no patches.")
    # Any NaN or infinity shows in the extremes, which cost no copy to find.
    if not torch.stack(bag.features.aminmax()).isfinite().all():
        raise TPMILError(f"{path.name} holds features that are NaN or infinite. Extract it again.")
    if bag.grid is not None and bag.grid.coords.shape != (len(bag), 2):
        raise TPMILError(f"{path.name} has {len(bag)} features but {len(bag.grid)} coordinates.")
    return bag


def _read(path: Path, slide_mpp: float | None) -> Bag:
    if path.suffix.lower() in (".pt", ".npy"):
        loaded = load_arrays(path)
        _check_size(path, sum(math.prod(array.shape) for array in loaded if array is not None))
        return foreign.bag_of_arrays(path.stem, *loaded)
    if path.suffix.lower() == ".csv":
        return foreign.read_dsmil(path)
    with h5py.File(path, locking=False) as file:  # Many shared disks cannot lock.
        check_version(path.name, file.attrs.get("tpmil_format", 0), FORMAT_VERSION)
        arrays = (file[name] for name in ("features", "feats", "coords") if name in file)
        _check_size(path, sum(array.size for array in arrays))
        if _has_only_coordinates(file):
            raise TPMILError(
                f"{path.name} holds patch coordinates but no features, like the files that CLAM "
                "and TRIDENT write to their “patches” folder. Choose the folder of features."
            )
        if "feats" in file:
            return foreign.read_stamp(path.stem, file, slide_mpp)
        if "tpmil_format" not in file.attrs:
            return foreign.read_clam_or_trident(path.stem, file)
        return _own_bag(path, file, torch.from_numpy(file["features"][()]), file["coords"][()])


def _has_only_coordinates(file: h5py.File) -> bool:
    return list(file) == ["coords"]


def read_header(path: Path) -> Bag | None:
    """A file of ours as a bag without its numbers, which is quick to read. None for any other."""
    with suppress(*_NOT_FEATURES), h5py.File(path, locking=False) as file:
        if file.attrs["tpmil_format"] <= FORMAT_VERSION:
            count = len(file["features"])
            return _own_bag(path, file, torch.empty(count, 0), np.empty((count, 0), np.int64))
    return None


def _own_bag(path: Path, file: h5py.File, features: Tensor, coords: NDArray[np.int64]) -> Bag:
    grid = PatchGrid(coords, int(file["coords"].attrs["patch_size_level0"]))
    known = {name: np.asarray(file.attrs[name]).item() for name in file.attrs.keys() & _ATTRIBUTES}
    return Bag(
        path.stem, features, grid, Recipe.from_json(file.attrs["recipe"]), **known, path=path
    )


def _check_size(path: Path, numbers: int = 0) -> None:
    check_size(path, MAX_BYTES, "feature file", numbers * torch.float32.itemsize)


def list_feature_files(folder: Path) -> list[Path]:
    """The feature files in a folder and below it, in the best format that each slide has."""
    if not folder.is_dir():
        raise TPMILError(f"There is no folder of features at {folder}.")
    paths = [path for path in find_files([folder], FEATURE_SUFFIXES) if not _is_other_data(path)]
    rank = {path: _rank(path) for path in paths}
    best = {path.stem: rank[path] for path in sorted(paths, key=rank.__getitem__, reverse=True)}
    return [path for path in paths if rank[path] == best[path.stem]]


def find_feature_files(folder: Path) -> dict[str, Path]:
    """Feature files by slide ID."""
    paths = list_feature_files(folder)
    for slide_id, (first, second, *_) in clashes(paths).items():
        raise TPMILError(
            f"Two feature files have the ID {slide_id}: {first} and {second}. "
            "Rename one, or choose a folder that holds only one of them."
        )
    return {path.stem: path for path in paths}


def _rank(path: Path) -> int:
    """CLAM gives a slide's coordinates the same name as its features, so they come last."""
    if path.parent.name == "patches":  # Opening every file would be slow on a network disk.
        with suppress(*_NOT_FEATURES), h5py.File(path, locking=False) as file:
            if _has_only_coordinates(file):
                return len(FEATURE_SUFFIXES)
    return FEATURE_SUFFIXES.index(path.suffix.lower())


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in FEATURE_SUFFIXES and not _is_other_data(path)


def _is_other_data(path: Path) -> bool:
    """Label sheets, results and masks lie among feature files, and share their suffixes."""
    if path.suffix.lower() == ".npy":
        # Our own cache, which may lie below the folder, keeps samples and indexes as arrays.
        return path.resolve().is_relative_to(cache_dir().resolve()) or is_other_array(path)
    if path.suffix.lower() != ".csv":
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return not foreign.is_dsmil_header(file.readline().strip().split(","))
