import numpy as np
import pytest

from tpmil.demo.masks import save_mask, true_classes


@pytest.fixture
def mask_path(tmp_path):
    """Four patches in a row: glass, mostly normal, a sliver of tumour on glass, all tumour."""
    mask = np.zeros((16, 64), np.uint8)
    mask[:, 16:26], mask[:, 26:32], mask[:, 32:34], mask[:, 34:37], mask[:, 48:] = 1, 2, 1, 3, 4
    save_mask(mask, tmp_path / "mask.png")
    return tmp_path / "mask.png"


@pytest.mark.parametrize(("size", "mpp"), [(256, 0.5), (512, 0.25)])
def test_a_patch_takes_the_class_of_most_of_its_tissue(mask_path, size, mpp):
    corners = [(n * size, 0) for n in range(4)]
    expected = ["negative", "negative", "Squamous", "Small cell"]
    assert true_classes(mask_path, corners, size, mpp) == expected


def test_a_patch_over_the_edge_is_judged_by_the_part_inside(mask_path):
    assert true_classes(mask_path, [(1000, -200), (5000, 0)], 256) == ["Small cell", "negative"]
