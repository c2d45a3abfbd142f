import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tpmil.slides.coordinates import Box, fit, from_microns, from_scan, to_level, to_scan

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)
position = st.integers(0, 2_000_000)
side = st.integers(1, 200_000)


def test_scan_pixels_start_at_the_scanned_area():
    assert to_scan([[110, 70]], Box(100, 50, 9, 9)).tolist() == [[10, 20]]


@seeded
@given(position, position, st.builds(Box, position, position, side, side))
def test_scan_pixels_convert_back(x, y, bounds):
    assert from_scan(to_scan([[x, y]], bounds), bounds).tolist() == [[x, y]]


@seeded
@given(position, st.floats(0.05, 50))
def test_microns_give_back_the_pixel_that_they_came_from(x, mpp):
    result = from_microns([x * mpp], mpp)
    assert result.dtype == np.int64
    assert result.tolist() == [x]


@seeded
@given(position, st.integers(1, 300), st.sampled_from([1, 2, 4, 16]))
def test_neighbouring_boxes_meet_exactly_at_every_level(x, width, step):
    left, _, level_width, _ = to_level(Box(x, 0, width * step, step), step)
    assert to_level(Box(x + width * step, 0, step, step), step)[0] == left + level_width


@seeded
@given(side, side, st.integers(1, 4000))
def test_a_fitted_picture_is_neither_empty_nor_enlarged(width, height, max_side):
    size = fit(Box(0, 0, width, height), max_side)
    assert min(size) >= 1
    assert max(size) == min(max_side, max(width, height))
