from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.drawing import PINK, draw, write_slide
from tpmil.features.bag import Bag
from tpmil.features.files import read_bag
from tpmil.features.matching import belongs
from tpmil.slides.grid import PatchGrid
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
        assert belongs(Bag("a", torch.ones(len(grid), 4), grid), slide) == expected


def test_clams_real_features_fit_their_own_slide_and_not_the_other(real_data):
    names = "C3L-01663-21", "C3L-03262-22"
    bags = [read_bag(real_data / f"clam_cptac/features/{name}.h5") for name in names]
    bags = [replace(bag, grid=PatchGrid(bag.grid.coords // 4, 64)) for bag in bags]
    for name in names:
        with open_slide(real_data / f"slides/{name}_2um.jpg", mpp=2) as slide:
            assert [bag.slide_id for bag in bags if belongs(bag, slide)] == [name]
