from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.drawing import BLOBS, PINK, draw, write_slide
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.files import read_bag
from tpmil.features.matching import is_made_from
from tpmil.slides.grid import PatchGrid, find_patches
from tpmil.slides.slide import open_slide


@pytest.mark.parametrize(
    ("columns", "expected"),
    [([0, 1], True), ([1], True), (range(6), True), ([4, 5], False), ([0, 1, 9], False)],
    ids=["the tissue", "a region", "glass too", "other tissue", "a larger scan"],
)
def test_another_tools_patches_must_lie_where_the_tissue_does(tmp_path, columns, expected):
    pixels = draw((1536, 256), blobs=[])
    pixels[:, :512] = PINK
    grid = PatchGrid(np.array([(256 * column, 0) for column in columns]), 256)
    with open_slide(write_slide(tmp_path / "a.tif", pixels)) as slide:
        assert is_made_from(Bag("a", torch.ones(len(grid), 4), grid), slide) == expected


@pytest.mark.parametrize("factor", [2, 4])
@pytest.mark.parametrize("blobs", [BLOBS, [(0.5, 0.5, 2, PINK)]], ids=["pieces", "all tissue"])
def test_coordinates_of_a_smaller_level_are_refused_with_their_factor(tmp_path, blobs, factor):
    with open_slide(write_slide(tmp_path / "a.tif", draw(blobs=blobs))) as slide:
        grid = find_patches(slide, 0.5, 128).grid
        bag = Bag("a", torch.ones(len(grid), 4), grid)
        assert is_made_from(bag, slide)
        shrunk = PatchGrid(grid.coords // factor, grid.size // factor)
        with pytest.raises(TPMILError, match=rf"a\.tif .* multiplied by {factor}\. .* level"):
            is_made_from(replace(bag, grid=shrunk), slide)


def test_clams_real_features_fit_their_own_slide_and_not_the_other(real_data):
    names = "C3L-01663-21", "C3L-03262-22"
    bags = [read_bag(real_data / f"clam_cptac/features/{name}.h5") for name in names]
    bags = [replace(bag, grid=PatchGrid(bag.grid.coords // 4, 64)) for bag in bags]
    for name in names:
        with open_slide(real_data / f"slides/{name}_2um.jpg", mpp=2) as slide:
            assert [bag.slide_id for bag in bags if is_made_from(bag, slide)] == [name]
