import numpy as np
import pytest
import shapely
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from tests.regions import box, full_grid, region
from tpmil.annotations.annotation import IGNORE, INCLUDE, Annotation, class_name, prototype_name
from tpmil.annotations.patches import UNKNOWN, UNMARKED, included, overlaps, patch_classes
from tpmil.annotations.shapes import from_rings, of_patches, outline, squares, to_rings
from tpmil.errors import TPMILError
from tpmil.slides.coordinates import Box

GRID = full_grid(12, 12)
CORNERS = st.lists(st.tuples(*[st.floats(0, 1200)] * 2), min_size=3, max_size=12)


@settings(deadline=None, max_examples=60)
@given(st.lists(st.floats(0.2, 1), min_size=5, max_size=400), st.floats(10, 590), st.floats(0.1, 2))
def test_a_regions_area_and_its_patches_overlaps_are_within_a_percent_of_the_polygons(
    radii, size, mpp
):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    x, y = 600 + size * np.array(radii) * [np.cos(angles), np.sin(angles)]
    shoelace = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    shape = outline(np.column_stack([x, y]))
    assert Annotation(shape).area(mpp) == pytest.approx(shoelace * mpp**2 / 1e6, rel=0.01)
    shares = overlaps(shape, GRID)
    assert shares.sum() * 100**2 == pytest.approx(shoelace, rel=0.01)
    assert shares == pytest.approx(shapely.area(shape & squares(GRID)) / 100**2, abs=1e-6)


@settings(deadline=None, max_examples=150)
@example([(1, 0), (0, 1), (0, 0), (0, 0)], (0, 0))
@given(CORNERS, st.tuples(*[st.integers(0, 10**5)] * 2))
def test_any_scrawl_becomes_a_valid_shape_that_its_rings_give_back(corners, origin):
    shape = from_rings([[corners]], origin)
    assume(shape)
    assert shape.is_valid
    assert from_rings(to_rings(shape, origin), origin) == shape


def test_a_loop_takes_nothing_away_and_a_figure_of_eight_keeps_both_halves():
    twice_around = [(0, 0), (9, 0), (9, 9), (0, 9), (0, 1), (8, 1), (8, 8), (1, 8), (1, 0)]
    assert outline(twice_around).contains(shapely.Point(4, 4))
    assert outline([(0, 0), (10, 10), (10, 0), (0, 10)]).area == 50
    assert not outline([(0, 0), (5, 5), (10, 10)])


def test_a_scribble_of_many_thousand_crossings_is_refused():
    with pytest.raises(TPMILError, match="too tangled to repair"):
        outline(np.random.default_rng(0).uniform(0, 5000, (50_000, 2)))
    with pytest.raises(TPMILError, match="more corners than the limit of 300,000"):
        outline(np.random.default_rng(0).uniform(0, 5000, (300_001, 2)))


def test_a_patch_belongs_to_the_class_that_covers_over_half_of_it():
    regions = [
        region("A", 0, 0, 151, 100),
        region("A", 200, 0, 250, 100),  # Exactly half.
        *(region("B", x, 0, x + 30, 100) for x in (300, 350)),  # Over half only together.
        region("Stroma", 400, 0, 500, 100),
        region("A", 500, 0, 900, 100),
        region("B", 600, 0, 700, 100),  # The smaller lies on top.
        region(IGNORE, 800, 0, 1000, 100),
        region("", 1000, 0, 1100, 100),
    ]
    expected = [0, 0, UNMARKED, 1, UNKNOWN, 0, 1, 0, UNKNOWN, UNKNOWN, UNMARKED]
    for order in regions, regions[::-1]:
        assert patch_classes(order, full_grid(11, 1), ["A", "B"]).tolist() == expected
    assert set(patch_classes([], GRID, ["A"])) == {UNMARKED}


def test_a_region_of_clicked_patches_covers_those_and_no_others():
    chosen = np.random.default_rng(0).random(len(GRID)) < 0.6
    assert overlaps(of_patches(GRID[chosen]), GRID).tolist() == chosen.tolist()
    assert of_patches(GRID) == box(0, 0, 1200, 1200)


def test_included_patches_lie_on_the_scans_own_grid():
    grid = included([region(INCLUDE, 0, 0, 300, 130)], Box(30, 20, 200, 500), 100)
    assert grid.coords.tolist() == [[30, 20], [130, 20]]


def test_names_are_spelt_like_the_models_classes():
    typed = "other  Tissue", "ignore", "Ignore*", "tumor", "normal", " New  name", "Negative"
    assert [prototype_name(name, ["Normal", "Tumour"], "Normal") for name in typed] == [
        *("negative", IGNORE, IGNORE, "Tumour", "negative", "New name", "negative")
    ]
    for name in "negative", "Negative":  # The second is a receptor's status.
        assert class_name(class_name(name), ["Negative", "Positive"]) == name
