"""Feature files: one bag each."""

from pathlib import Path

import h5py
import numpy as np
import torch

from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.recipe import Recipe
from tpmil.files import replacing
from tpmil.slides.grid import PatchGrid

FORMAT_VERSION = 1
FEATURE_SUFFIXES = (".h5", ".pt")


def write_bag(bag: Bag, path: Path) -> None:
    """Write a bag in the layout that CLAM and TRIDENT read, with the recipe as attributes."""
    assert bag.grid is not None
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        file["features"] = bag.features.numpy()
        file["coords"] = bag.grid.coords
        file["coords"].attrs["patch_size_level0"] = bag.grid.size
        file.attrs.update(
            tpmil_format=FORMAT_VERSION,
            recipe=bag.recipe.to_json(),
            lost=bag.lost,
            precision=bag.precision,
            synthetic=bag.synthetic,
        )


def read_bag(path: Path, slide_mpp: float | None = None) -> Bag:
    """Read a feature file. `slide_mpp` places the patches of a file that counts in microns."""
    if path.suffix == ".pt":
        return Bag(path.stem, torch.load(path, weights_only=True).float())
    with h5py.File(path) as file:
        if file.attrs["tpmil_format"] > FORMAT_VERSION:
            raise TPMILError(f"{path.name} was written by a newer TPMIL. Upgrade to read it.")
        coords = file["coords"]
        return Bag(
            path.stem,
            torch.from_numpy(file["features"][()]),
            PatchGrid(np.asarray(coords), int(coords.attrs["patch_size_level0"])),
            Recipe.from_json(file.attrs["recipe"]),
            int(file.attrs["lost"]),
            file.attrs["precision"],
            bool(file.attrs["synthetic"]),
        )
