import pytest

from tpmil.export.outputs import OUTPUTS

ALL = {"report.html", "attention.png", "prototypes.png", "evidence.png", "qupath.geojson"}


@pytest.mark.parametrize(
    ("lack", "files"),
    [
        ({"slide": None}, ALL),
        ({"prototypes": False}, ALL - {"prototypes.png"}),
        ({"unfamiliar": True}, ALL - {"evidence.png"}),
        ({"coords": None}, {"report.html"}),
    ],
)
def test_every_file_can_be_made_unless_its_obstacle_says_why_not(make_result, lack, files):
    result = make_result(**lack)
    assert {out.file for out in OUTPUTS if not out.obstacle(result) and out.make(result)} == files
