"""Feature files as CLAM, TRIDENT, STAMP and DSMIL write them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil.features.arrays import Array, as_rows
from tpmil.features.bag import Bag
from tpmil.features.catalogue import CATALOGUE, canonical
from tpmil.features.recipe import Recipe
from tpmil.slides.coordinates import from_microns
from tpmil.slides.grid import PatchGrid

# Those of STAMP's extractors that give our vectors. Its Virchows keep the class token alone.
_STAMP_ENCODERS = {
    "uni": "uni",
    "uni2": "uni2-h",
    "gigapath": "prov-gigapath",
    "h-optimus-0": "h-optimus-0",
    "h-optimus-1": "h-optimus-1",
}


def read_dsmil(path: Path) -> Bag:
    table = pd.read_csv(path, dtype=np.float32)
    if not is_dsmil_header(list(table.columns)):
        raise ValueError("the columns are not numbered from 0")
    return Bag(path.stem, torch.tensor(table.to_numpy()))


def is_dsmil_header(columns: list[str]) -> bool:
    return len(columns) > 1 and columns == [str(i) for i in range(len(columns))]


def read_stamp(slide_id: str, file: h5py.File, slide_mpp: float | None) -> Bag:
    """STAMP counts in microns, so its patches have a place only once the slide's scale is known."""
    about = file.attrs
    microns, pixels = about.get("tile_size_um"), about.get("tile_size_px")
    if not microns and about.get("unit") == "um":  # STAMP 2.0, which records no size in pixels.
        microns = about.get("tile_size")
    grid = None
    if slide_mpp and microns:
        coords = from_microns(as_rows(file["coords"][()]), slide_mpp)
        grid = PatchGrid(coords, round(microns / slide_mpp))
    recipe = Recipe(_STAMP_ENCODERS.get(about.get("extractor")), extractor=_stamp_extractor(about))
    if microns and pixels:
        recipe = replace(recipe, mpp=float(microns / pixels), patch_size=int(pixels))
    return Bag(slide_id, _features(file["feats"][()]), grid, recipe)


def _stamp_extractor(about: Mapping[str, Any]) -> str | None:
    """Its present name. Early releases put the lab before it, and hashes of the code after it."""
    name = re.sub(r"^mahmood-|(-[0-9a-f]{8})+$", "", str(about.get("extractor", "")))
    if name == "ticon" and "tile_extractor" in about:  # It refines another extractor's features.
        return f"{name}-{about['tile_extractor']}"
    return name or None


def read_clam_or_trident(slide_id: str, file: h5py.File) -> Bag:
    """The two share a layout. Only TRIDENT adds attributes."""
    if "coords" not in file:
        return bag_of_arrays(slide_id, file["features"][()])
    cut = file["coords"].attrs
    side = cut.get("patch_size_level0")
    bag = bag_of_arrays(slide_id, file["features"][()], file["coords"][()], side)
    return replace(bag, recipe=_trident_recipe(file["features"].attrs, cut))


def _trident_recipe(encoded: Mapping[str, Any], cut: Mapping[str, Any]) -> Recipe:
    if "encoder" not in encoded:
        return Recipe()
    power, size = cut.get("target_magnification"), cut.get("patch_size")
    recipe = Recipe(canonical(encoded["encoder"]), patch_size=int(size) if size else None)
    return replace(recipe, mpp=10 / float(power), magnification=float(power)) if power else recipe


def likely_input_size(recipe: Recipe) -> int | None:
    """What TRIDENT resizes patches to by default. Encoders that we lack, such as CONCH, take more.

    It is a guess, so it stays out of a file's recipe, where it could contradict the user.
    """
    return 224 if recipe.magnification and recipe.encoder in CATALOGUE else None


def bag_of_arrays(
    slide_id: str, features: Array, coords: Array | None = None, side: int | None = None
) -> Bag:
    """A bag with no recipe. `side` is a patch's in level-0 pixels, if the file records it."""
    if coords is None:
        return Bag(slide_id, _features(features))
    corners = as_rows(np.asarray(coords)).astype(np.int64)
    return Bag(slide_id, _features(features), PatchGrid(corners, int(side or _step(corners))))


def _features(array: Array) -> Tensor:
    if isinstance(array, Tensor):
        return as_rows(array.detach()).float()
    # A mapped file is copied, and an array that is ours already is not.
    single = array.astype(np.float32, casting="same_kind", copy=not array.flags.writeable)
    return torch.from_numpy(as_rows(single))


def _step(coords: NDArray[np.int64]) -> int:
    """CLAM records no patch size, but it is the commonest gap between neighbours in a line."""
    gaps = []
    for along, across in (0, 1), (1, 0):
        steps = np.diff(coords[np.lexsort((coords[:, along], coords[:, across]))], axis=0)
        gaps.append(steps[(steps[:, across] == 0) & (steps[:, along] > 0), along])
    sizes, counts = np.unique(np.concatenate(gaps), return_counts=True)
    return int(sizes[counts.argmax()]) if len(sizes) else 256
