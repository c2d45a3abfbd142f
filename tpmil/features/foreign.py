"""Feature files as CLAM, TRIDENT, STAMP and DSMIL write them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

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
    microns, pixels = file.attrs.get("tile_size_um"), file.attrs.get("tile_size_px")
    grid = None
    if slide_mpp and microns:
        grid = PatchGrid(from_microns(file["coords"][()], slide_mpp), round(microns / slide_mpp))
    recipe = Recipe(_STAMP_ENCODERS.get(file.attrs.get("extractor")))
    if microns and pixels:
        recipe = Recipe(recipe.encoder, mpp=float(microns / pixels), patch_size=int(pixels))
    return Bag(slide_id, torch.from_numpy(file["feats"][()]).float(), grid, recipe)


def read_clam_or_trident(slide_id: str, file: h5py.File) -> Bag:
    """The two share a layout. Only TRIDENT adds attributes."""
    features = torch.from_numpy(file["features"][()]).float()
    if "coords" not in file:
        return Bag(slide_id, features)
    coords, cut = file["coords"][()].astype(np.int64), file["coords"].attrs
    grid = PatchGrid(coords, int(cut.get("patch_size_level0") or _step(coords)))
    return Bag(slide_id, features, grid, _trident_recipe(file["features"].attrs, cut))


def _trident_recipe(encoded: Mapping[str, Any], cut: Mapping[str, Any]) -> Recipe:
    if "encoder" not in encoded:
        return Recipe()
    power, size = cut.get("target_magnification"), cut.get("patch_size")
    encoder = canonical(encoded["encoder"])
    return Recipe(
        encoder,
        mpp=10 / float(power) if power else None,
        patch_size=int(size) if size else None,
        input_size=224 if encoder in CATALOGUE else None,  # Others, such as CONCH, take more.
    )


def _step(coords: NDArray[np.int64]) -> int:
    """CLAM records no patch size, but it is the commonest gap between neighbours in a line."""
    gaps = []
    for along, across in (0, 1), (1, 0):
        steps = np.diff(coords[np.lexsort((coords[:, along], coords[:, across]))], axis=0)
        gaps.append(steps[(steps[:, across] == 0) & (steps[:, along] > 0), along])
    sizes, counts = np.unique(np.concatenate(gaps), return_counts=True)
    return int(sizes[counts.argmax()]) if len(sizes) else 256
