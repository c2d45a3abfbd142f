import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import psutil
import pytest
import tifffile

from tests.drawing import corrupt_tile, draw, write_slide
from tpmil.errors import UnreadableRegion
from tpmil.slides.coordinates import Box
from tpmil.slides.pyramid import DAMAGE_GREY
from tpmil.slides.slide import SYNTHETIC_MARK, open_slide


def test_a_drawn_slide_says_that_it_is_synthetic(tmp_path, pixels):
    drawn = write_slide(tmp_path / "a.tif", pixels, description=f"{SYNTHETIC_MARK}, seed 1")
    with open_slide(drawn) as a, open_slide(write_slide(tmp_path / "b.tif", pixels)) as b:
        assert (a.synthetic, b.synthetic) == (True, False)


def test_beyond_the_edge_is_glass(tmp_path, pixels):
    with open_slide(write_slide(tmp_path / "a.tif", pixels, compression=None)) as slide:
        corner = slide.read(Box(-10, 1000, 50, 50), (50, 50))
        assert (slide.read(Box(9000, 9000, 50, 50), (5, 5)) == 255).all()
    assert np.array_equal(corner[:24, 10:], pixels[1000:, :40])
    assert (corner[24:] == 255).all() and (corner[:, :10] == 255).all()


def test_a_level_whose_downsample_is_nearly_whole_is_read_without_blur(tmp_path):
    path = write_slide(tmp_path / "a.tif", draw((1539, 1027)), compression=None)
    with open_slide(path) as slide:
        region = slide.read(Box(1000, 500, 400, 400), (100, 100))
    assert np.array_equal(region, tifffile.imread(path, key=1)[125:225, 250:350])


def test_shrinking_averages_rather_than_skips(tmp_path):
    stripes = np.zeros((512, 512, 3), np.uint8)
    stripes[:, ::2] = 200
    path = write_slide(tmp_path / "a.tif", stripes, downsamples=(1,), compression=None)
    with open_slide(path) as slide:
        assert np.abs(slide.read(slide.bounds, (50, 50)).astype(int) - 100).max() < 12


def test_changing_a_region_does_not_change_the_next_read(tmp_path, pixels):
    with open_slide(write_slide(tmp_path / "a.tif", pixels)) as slide:
        slide.read(Box(0, 0, 256, 256), (256, 256))[:] = 0
        assert slide.read(Box(0, 0, 256, 256), (256, 256)).min() > 0


def test_a_huge_single_level_slide_is_shrunk_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("tpmil.slides.readers.tiff.CACHE_BYTES", 2**20)
    side, dark = 12_288, np.zeros((512, 512, 3), np.uint8)
    # Only the diagonal is stored; the other tiles were not scanned.
    tiles = (dark if row == column else None for row in range(24) for column in range(24))
    path = tmp_path / "a.tif"
    tifffile.imwrite(
        path, tiles, shape=(side, side, 3), dtype="uint8", tile=(512, 512), compression="jpeg"
    )
    with open_slide(path) as slide:
        tracemalloc.start()
        thumbnail = np.asarray(slide.thumbnail(24))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < side * side * 3 / 8
    assert np.array_equal(thumbnail[..., 0] < 128, np.eye(24, dtype=bool))


@pytest.fixture(params=["through tifffile", "through OpenSlide"])
def damaged(request, tmp_path, pixels):
    """A single-level slide with one corrupt tile, at (256, 256) of its scanned area."""
    if request.param == "through tifffile":
        path = write_slide(tmp_path / "a.tif", pixels, downsamples=(1,), compression="zlib")
    else:
        path = request.getfixturevalue("leica")
    with open_slide(corrupt_tile(path, 256, 256)) as slide:
        yield slide


def test_a_corrupt_tile_fails_only_its_own_reads_among_many_threads(damaged, pixels):
    def read(corner):
        x, y = corner
        box = Box(damaged.bounds.x + x, damaged.bounds.y + y, 200, 200)
        try:
            return np.array_equal(damaged.read(box, (200, 200)), pixels[y : y + 200, x : x + 200])
        except UnreadableRegion:
            return None

    corners = [(x, y) for x in range(20, 1280, 256) for y in range(20, 1024, 256)] * 4
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(read, corners))
    assert results == [None if corner == (276, 276) else True for corner in corners]


def test_a_thumbnail_shows_damage_in_grey_and_the_rest_as_it_is(damaged, pixels, difference):
    thumbnail = np.asarray(damaged.thumbnail(384))
    assert (thumbnail[70:120, 70:120] == DAMAGE_GREY).all()
    whole = cv2.resize(pixels, (384, 256), interpolation=cv2.INTER_AREA)
    assert difference(thumbnail[:, 150:], whole[:, 150:]) < 0.5


def test_damage_in_a_coarse_level_is_drawn_from_a_finer_one(tmp_path, pixels, difference):
    path = corrupt_tile(write_slide(tmp_path / "a.tif", pixels), 0, 0, level=1)
    with open_slide(path) as slide:
        with pytest.raises(UnreadableRegion):
            slide.read(slide.bounds, (384, 256))
        whole = cv2.resize(pixels, (384, 256), interpolation=cv2.INTER_AREA)
        assert difference(slide.thumbnail(384), whole) < 2


@pytest.mark.skipif(not hasattr(os, "pread"), reason="on Windows, readers take turns")
def test_readers_do_not_wait_for_each_others_reads(tmp_path, pixels, monkeypatch):
    together, read = threading.Barrier(4, timeout=60), os.pread
    boxes = [Box(256 * column, 256, 256, 256) for column in range(4)]
    with open_slide(write_slide(tmp_path / "a.tif", pixels, compression="zlib")) as slide:
        arrivals = []
        monkeypatch.setattr("os.pread", lambda *at: arrivals.append(together.wait()) or read(*at))
        with ThreadPoolExecutor(4) as pool:
            patches = list(pool.map(lambda box: slide.read(box, (256, 256)), boxes))
    assert len(arrivals) == 4
    assert np.array_equal(np.hstack(patches), pixels[256:512, :1024])


@pytest.mark.parametrize("pread", [True, False])
def test_a_closed_slide_holds_no_file_open(tmp_path, pixels, monkeypatch, pread):
    if not pread:
        monkeypatch.delattr("os.pread", raising=False)
    path = write_slide(tmp_path / "a.tif", pixels, compression="zlib")
    with open_slide(path) as slide:
        assert np.array_equal(slide.read(Box(0, 0, 512, 512), (512, 512)), pixels[:512, :512])
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
