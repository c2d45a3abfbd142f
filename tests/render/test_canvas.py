import numpy as np
import pytest

from tpmil.features.recipe import Recipe
from tpmil.render.canvas import ThumbnailCanvas
from tpmil.render.layers import prototype_layer
from tpmil.slides.grid import PatchGrid


def painted_pixels(result, side):
    canvas = ThumbnailCanvas.of(result, side)
    return (
        np.asarray(canvas.painted(prototype_layer(result.analysis, result.colours)))
        != np.asarray(canvas.image)
    ).any(2)


def test_paint_covers_exactly_the_patches_though_they_share_no_grid(make_result):
    expected = np.zeros((512, 768), bool)
    expected[30:158, 50:306] = expected[354:482, 556:684] = True
    assert (painted_pixels(make_result(), 768) == expected).all()


def test_a_bounds_offset_moves_neither_the_tissue_nor_the_paint(make_result, shifted_result):
    plain, shifted = (
        np.asarray(ThumbnailCanvas.of(c, 768).image, int) for c in (make_result(), shifted_result)
    )
    assert np.abs(plain - shifted).mean() < 3
    assert (painted_pixels(shifted_result, 768) == painted_pixels(make_result(), 768)).all()


def test_a_patch_smaller_than_a_pixel_is_still_painted(make_result):
    result = make_result(grid=PatchGrid(np.array([[0, 0], [512, 512], [1024, 0]]), 4))
    assert painted_pixels(result, 96).sum() == 3


def test_without_a_slide_patches_lie_on_a_plain_background_in_their_own_colours(make_result):
    result = make_result(slide=None)
    canvas = ThumbnailCanvas.of(result, 400)
    image = canvas.painted(prototype_layer(result.analysis, result.colours))
    centres = canvas.place(result.analysis.grid.coords + 128).astype(int).tolist()
    colours = ["#{:02X}{:02X}{:02X}".format(*image.getpixel(tuple(at))) for at in centres]
    assert colours == [result.colours[name] for name in ("LUAD", "negative", "LUSC")]
    assert len(canvas.image.getcolors()) == 1


def test_the_scale_bar_is_as_long_as_it_says(make_result):
    bar = ThumbnailCanvas.of(make_result(), 400).scale_bar
    assert (bar.text, bar.length) == ("100 µm", pytest.approx(200 / 1536))


def test_without_a_slide_the_scale_comes_from_the_recipe_or_is_not_guessed(make_result):
    canvas = ThumbnailCanvas.of(make_result(slide=None, recipe=Recipe(mpp=4, patch_size=256)), 400)
    assert canvas.scale_bar.text == "1 mm"
    assert canvas.scale_bar.length == pytest.approx(250 / canvas.bounds.width)
    assert ThumbnailCanvas.of(make_result(slide=None, recipe=Recipe()), 400).scale_bar is None
