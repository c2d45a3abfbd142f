import numpy as np
import pytest
import tifffile

from tests.drawing import write_slide
from tpmil.errors import NoScale, TPMILError
from tpmil.slides.scale import parse_scale
from tpmil.slides.slide import open_slide


@pytest.fixture
def scale_of(tmp_path):
    def scale(recorded=None, aperio=None, **given):
        description = f"Aperio Image Library\n256x256|{aperio}" if aperio else ""
        blank = np.zeros((256, 256, 3), np.uint8)
        path = write_slide(tmp_path / "a.svs", blank, mpp=recorded, description=description)
        with open_slide(path, **given) as slide:
            return slide

    return scale


def test_the_files_own_scale_beats_the_fallback_and_needs_no_note(scale_of):
    slide = scale_of(0.25, fallback_mpp=1)
    assert (slide.mpp, slide.scale_note) == (0.25, "")


def test_the_users_correction_beats_the_file(scale_of):
    slide = scale_of(0.25, mpp=1, fallback_mpp=2)
    assert slide.mpp == 1
    assert "user" in slide.scale_note


@pytest.mark.parametrize("recorded", [None, 264.58, 0.00499])
def test_a_missing_or_absurd_scale_is_asked_for_and_never_guessed(scale_of, recorded):
    with pytest.raises(NoScale, match=r"a\.svs.*--slide-mpp"):
        scale_of(recorded).require_mpp()
    assert scale_of(recorded, fallback_mpp=0.5).require_mpp() == 0.5


def test_the_objective_stands_in_when_the_user_gives_nothing_and_says_so(scale_of):
    slide = scale_of(aperio="AppMag = 40")
    assert slide.mpp == 0.25
    assert "40× objective" in slide.scale_note
    assert scale_of(aperio="AppMag = 40", fallback_mpp=0.3).mpp == 0.3


@pytest.mark.parametrize("value", ["0,2527", "2.527e-01", ".2527", "0.5|MPP = 0.2527"])
def test_aperios_scale_is_read_however_it_is_written(scale_of, value):
    assert scale_of(aperio=f"AppMag = 20|MPP = {value}").mpp == 0.2527


def test_pixels_that_are_not_square_give_no_scale(tmp_path):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 1.0}
    blank = np.zeros((256, 256, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.ome.tif", blank, metadata=sizes)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert slide.mpp is None
        assert "not square" in slide.scale_note


@pytest.mark.parametrize("option", ["mpp", "fallback_mpp"])
@pytest.mark.parametrize("value", [0, -1, 500, float("nan")])
def test_an_absurd_given_scale_is_an_error(scale_of, option, value):
    with pytest.raises(TPMILError, match="not believable"):
        scale_of(0.5, **{option: value})


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("CMU-1-Small-Region.svs", 0.499),
        ("tcga-cr-7395-01a-01-ts1.svs", None),
        ("cmu-wrong-mpp.tiff", None),
        ("breast-96dpi.tiff", None),
    ],
)
def test_real_slides_have_the_right_scale_or_none(real_data, name, mpp):
    with open_slide(real_data / "slides" / name) as slide:
        assert slide.mpp == mpp


@pytest.mark.parametrize("text", ["0,5", "0.5", " ,50 "])
def test_a_typed_scale_may_have_a_decimal_comma(text):
    assert parse_scale(text) == 0.5
