import numpy as np
import pytest

from tpmil.export.ground import Ground
from tpmil.export.layers import prototype_layer
from tpmil.features.recipe import Recipe
from tpmil.slides.grid import PatchGrid


def painted_pixels(case, side):
    ground = Ground.of(case, side)
    return (
        np.asarray(ground.painted(prototype_layer(case.analysis, case.colours)))
        != np.asarray(ground.image)
    ).any(2)


def test_paint_covers_exactly_the_patches_though_they_share_no_grid(make_case):
    expected = np.zeros((512, 768), bool)
    expected[30:158, 50:306] = expected[354:482, 556:684] = True
    assert (painted_pixels(make_case(), 768) == expected).all()


def test_a_bounds_offset_moves_neither_the_tissue_nor_the_paint(make_case, shifted_case):
    plain, shifted = (np.asarray(Ground.of(c, 768).image, int) for c in (make_case(), shifted_case))
    assert np.abs(plain - shifted).mean() < 3
    assert (painted_pixels(shifted_case, 768) == painted_pixels(make_case(), 768)).all()


def test_a_patch_smaller_than_a_pixel_is_still_painted(make_case):
    case = make_case(grid=PatchGrid(np.array([[0, 0], [512, 512], [1024, 0]]), 4))
    assert painted_pixels(case, 96).sum() == 3


def test_without_a_slide_patches_lie_on_a_plain_ground_in_their_own_colours(make_case):
    case = make_case(slide=None)
    ground = Ground.of(case, 400)
    image = ground.painted(prototype_layer(case.analysis, case.colours))
    centres = ground.place(case.analysis.grid.coords + 128).astype(int).tolist()
    colours = ["#{:02X}{:02X}{:02X}".format(*image.getpixel(tuple(at))) for at in centres]
    assert colours == [case.colours[name] for name in ("LUAD", "negative", "LUSC")]
    assert len(ground.image.getcolors()) == 1


def test_the_scale_bar_is_as_long_as_it_says(make_case):
    bar = Ground.of(make_case(), 400).scale_bar
    assert (bar.text, bar.length) == ("100 µm", pytest.approx(200 / 1536))


def test_without_a_slide_the_scale_comes_from_the_recipe_or_is_not_guessed(make_case):
    ground = Ground.of(make_case(slide=None, recipe=Recipe(mpp=4, patch_size=256)), 400)
    assert ground.scale_bar.text == "1 mm"
    assert ground.scale_bar.length == pytest.approx(250 / ground.bounds.width)
    assert Ground.of(make_case(slide=None, recipe=Recipe()), 400).scale_bar is None
