import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from tests.drawing import PINK, corrupt_tile, draw, write_slide
from tpmil.errors import NoScale, NoTissue, TPMILError, UnreadableRegion
from tpmil.slides.grid import PatchGrid, find_patches
from tpmil.slides.slide import open_slide

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)


def grid_of(path, **scale):
    with open_slide(path, **scale) as slide:
        return find_patches(slide, 0.5, 256).grid


@pytest.fixture(scope="module")
def solid(tmp_path_factory):
    """2000 × 1500 px, all tissue."""
    pixels = draw((2000, 1500), blobs=[(0.5, 0.5, 2, PINK)])
    return write_slide(tmp_path_factory.mktemp("solid") / "a.tif", pixels)


@pytest.mark.parametrize("downsamples", [(1, 2, 8), (1, 4)])
def test_40x_and_20x_scans_give_the_same_patches(tmp_path, pixels, difference, downsamples):
    fine = write_slide(
        tmp_path / "40.tif", draw((3072, 2048), mpp=0.25), mpp=0.25, downsamples=downsamples
    )
    with open_slide(write_slide(tmp_path / "20.tif", pixels)) as at_20, open_slide(fine) as at_40:
        a, b = find_patches(at_20, 0.5, 256).grid, find_patches(at_40, 0.5, 256).grid
        assert np.array_equal(a.coords * 2, b.coords)
        assert difference(at_20.read(a.box(1), (256, 256)), at_40.read(b.box(1), (256, 256))) < 2


@pytest.mark.parametrize(("mpp", "side"), [(0.499, 256), (0.493, 256), (0.2527, 512), (0.46, 278)])
def test_within_two_percent_of_a_level_patches_need_no_resampling(solid, mpp, side):
    assert grid_of(solid, mpp=mpp).size == side


@seeded
@given(st.floats(0.17, 1.1))
def test_patches_tile_the_tissue_in_raster_order_at_the_models_scale(solid, mpp):
    grid = grid_of(solid, mpp=mpp)
    assert grid.size * mpp == pytest.approx(128, rel=0.025)
    assert grid.coords.dtype == np.int64
    expected = [
        [x, y]
        for y in range(0, 1500, grid.size)
        for x in range(0, 2000, grid.size)
        if min(grid.size, 2000 - x) * min(grid.size, 1500 - y) >= grid.size**2 / 4
    ]
    assert grid.coords.tolist() == expected


@pytest.mark.parametrize(("overhang", "columns"), [(32, [256]), (96, [256, 512])])
def test_a_patch_is_kept_when_a_quarter_of_it_is_tissue(tmp_path, overhang, columns):
    pixels = draw(blobs=[])
    pixels[256:512, 256 : 512 + overhang] = PINK
    assert grid_of(write_slide(tmp_path / "a.tif", pixels)).coords[:, 0].tolist() == columns


def test_a_patch_that_is_half_ink_is_left_out_though_the_rest_is_tissue(tmp_path):
    pixels = draw(blobs=[(0.5, 0.5, 2, PINK)])
    pixels[:, 256:384] = (40, 130, 110)
    assert set(grid_of(write_slide(tmp_path / "a.tif", pixels)).coords[:, 0]) == {
        0,
        512,
        768,
        1024,
        1280,
    }


def test_the_grid_starts_at_the_scanned_area(tmp_path, leica, pixels):
    plain = grid_of(write_slide(tmp_path / "a.tif", pixels, compression=None))
    assert np.array_equal(grid_of(leica).coords, np.add(plain.coords, (1001, 603)))


def test_a_damaged_patch_stays_in_the_grid_so_that_its_loss_is_seen(tmp_path, pixels):
    path = write_slide(tmp_path / "a.tif", pixels, downsamples=(1,))
    intact = grid_of(path)
    with open_slide(corrupt_tile(path, 256, 256)) as slide:
        grid = find_patches(slide, 0.5, 256).grid
        assert np.array_equal(grid.coords, intact.coords)
        with pytest.raises(UnreadableRegion):
            slide.read(grid.box(grid.coords.tolist().index([256, 256])), (256, 256))


@pytest.mark.parametrize("size", [(1536, 1024), (8, 8)])
def test_blank_glass_has_no_tissue(tmp_path, size):
    with pytest.raises(NoTissue, match=r"a\.tif"):
        grid_of(write_slide(tmp_path / "a.tif", draw(size, blobs=[])))


def test_a_slide_with_no_scale_is_not_cut(tmp_path, pixels):
    with pytest.raises(NoScale):
        grid_of(write_slide(tmp_path / "a.tif", pixels, mpp=None))


def test_a_scan_much_coarser_than_the_model_is_refused_with_both_scales(solid):
    with pytest.raises(TPMILError, match=r"28\.97 µm/px.*0\.5 µm/px"):
        grid_of(solid, mpp=28.97)


def test_a_real_coarse_scan_is_refused_by_its_own_scale(real_data):
    with pytest.raises(TPMILError, match=r"28\.97 µm/px.*0\.5 µm/px"):
        grid_of(real_data / "slides/camelyon.dcm")


def test_a_scale_that_would_give_far_too_many_patches_is_refused_unread(solid, monkeypatch):
    monkeypatch.setattr("tpmil.slides.grid._MAX_CELLS", 10)
    monkeypatch.delattr("tpmil.slides.grid.find_tissue")
    with pytest.raises(TPMILError, match="limit of 500,000 patches"):
        grid_of(solid)


@seeded
@given(st.sets(st.tuples(st.integers(0, 5000), st.integers(0, 40))), st.integers(1, 600))
def test_coarse_to_fine_visits_each_patch_once(cells, size):
    grid = PatchGrid(np.array(sorted(cells), np.int64).reshape(-1, 2) * size + 77, size)
    assert sorted(grid.coarse_to_fine()) == list(range(len(cells)))


@pytest.mark.parametrize("count", [32, 64, 500])
def test_the_first_patches_are_spread_over_every_piece_of_tissue(count):
    y, x = np.indices((150, 300))
    tissue = (np.hypot(x - 70, y - 75) < 65) | (np.hypot(x - 250, y - 40) < 25) | (y > 143)
    cells = np.argwhere(tissue)[:, ::-1]
    order = PatchGrid(cells * 256, 256).coarse_to_fine()
    distance, _ = KDTree(cells[order[:count]]).query(cells)
    assert distance.mean() < 0.6 * np.sqrt(len(cells) / count)
    assert (np.diff(order[len(order) // 4 + 1 :]) > 0).all()


@pytest.mark.parametrize("count", [100, 1000, 3000, 5500])
def test_a_sample_of_any_size_is_even_and_holds_the_smaller_ones(count):
    cells = np.argwhere(np.ones((60, 100)))[:, ::-1]
    grid = PatchGrid(cells * 256, 256)
    rows = grid.sample(count)
    by_region, *_ = np.histogram2d(*cells[rows].T, bins=2, range=[[0, 100], [0, 60]])
    assert len(set(rows)) == count and by_region / count == pytest.approx(0.25, abs=count**-0.5)
    assert set(grid.sample(count // 3)) < set(rows)


def test_patches_are_found_in_another_grid_only_at_the_same_size():
    grid = PatchGrid(np.array([[0, 256], [256, 0], [-256, 0]]), 256)
    sought = np.array([[-256, 0], [0, 0], [0, 256], [512, 512]])
    assert grid.rows_of(PatchGrid(sought, 256)).tolist() == [2, -1, 0, -1]
    assert grid.rows_of(PatchGrid(sought, 512)).tolist() == [-1] * 4
    assert grid[:0].rows_of(grid).tolist() == [-1] * 3
