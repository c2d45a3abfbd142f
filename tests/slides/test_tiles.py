import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms

from tests.drawing import corrupt_tile, draw, write_slide
from tpmil.errors import TPMILError
from tpmil.slides.coordinates import Box
from tpmil.slides.slide import open_slide
from tpmil.slides.tiles import TILE_SIZE, picture, tile


def decoded(slide, *address):
    return Image.open(io.BytesIO(tile(slide, *address)))


def stitched(slide, level, step):
    rows, columns = (
        -(-side // (step * TILE_SIZE)) for side in (slide.bounds.height, slide.bounds.width)
    )
    return np.vstack(
        [np.hstack([decoded(slide, level, x, y) for x in range(columns)]) for y in range(rows)]
    )


@pytest.mark.parametrize("downsamples", [(1, 4), (1,)])
def test_tiles_are_the_slide_at_every_level(tmp_path, difference, monkeypatch, downsamples):
    monkeypatch.setattr("tpmil.slides.slide.OVERVIEW_SIDE", 256)
    monkeypatch.setattr("tpmil.slides.tiles._JPEG_QUALITY", 100)
    pixels = draw((1301, 777))
    path = write_slide(tmp_path / "a.tif", pixels, downsamples=downsamples, compression=None)
    padded = np.pad(pixels, ((0, 2048 - 777), (0, 2048 - 1301), (0, 0)), constant_values=255)
    with open_slide(path) as slide:
        for level in range(12):
            step = 2 ** (11 - level)
            expected = cv2.resize(padded, (2**level,) * 2, interpolation=cv2.INTER_AREA)
            expected = expected[: -(-777 // step), : -(-1301 // step)]
            shown = stitched(slide, level, step)
            assert shown.shape == expected.shape
            assert difference(shown, expected) < 1


def test_tiles_cover_the_scanned_area_only(leica, pixels, difference):
    with open_slide(leica) as slide:
        assert difference(stitched(slide, 11, 1), pixels) < 1.5


def test_a_tile_that_does_not_exist_is_an_error(tmp_path, pixels):
    with open_slide(write_slide(tmp_path / "a.tif", pixels)) as slide:
        for address in [(-1, 0, 0), (12, 0, 0), (10**9, 0, 0), (11, 6, 0), (11, 0, 4), (11, -1, 0)]:
            with pytest.raises(TPMILError, match="no tile"):
                tile(slide, *address)


def test_a_damaged_tile_is_plain_grey(tmp_path, pixels):
    with open_slide(corrupt_tile(write_slide(tmp_path / "a.tif", pixels), 256, 256)) as slide:
        assert np.ptp(decoded(slide, 11, 1, 1)) == 0
        assert np.ptp(decoded(slide, 11, 2, 1)) > 50


def red_and_blue_swapped():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")


@pytest.mark.parametrize(
    ("profile", "shown"),
    [(red_and_blue_swapped(), (50, 100, 200)), (b"broken" * 30, (200, 100, 50))],
    ids=["applied", "broken"],
)
def test_a_colour_profile_is_for_display_only(tmp_path, difference, profile, shown):
    flat = np.full((256, 256, 3), (200, 100, 50), np.uint8)
    path = write_slide(tmp_path / "a.tif", flat, compression=None, iccprofile=profile)
    with open_slide(path) as slide:
        assert np.array_equal(slide.read(slide.bounds, (256, 256)), flat)
        for image in (decoded(slide, 8, 0, 0), picture(slide, slide.bounds, 64)):
            assert difference(image, shown) < 2
            assert not {"icc_profile", "exif", "comment"} & set(image.info)


def test_a_picture_keeps_the_shape_of_its_box(tmp_path, pixels):
    with open_slide(write_slide(tmp_path / "a.tif", pixels)) as slide:
        assert picture(slide, Box(10, 10, 600, 300), 100).size == (100, 50)
