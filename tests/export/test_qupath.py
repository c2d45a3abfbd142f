import json

import numpy as np
import pytest

from tpmil.analysis.scoring import UNFAMILIAR
from tpmil.export.qupath import geojson


def properties(result):
    return [tile["properties"] for tile in json.loads(geojson(result))["features"]]


def test_each_patch_is_a_tile_with_a_coloured_class_and_its_measurements(make_result):
    first, second, third = properties(make_result())
    assert first["objectType"] == "tile"
    assert first["classification"] == {"name": "LUAD", "color": [230, 159, 0]}
    assert [tile["classification"]["name"] for tile in (second, third)] == ["Other tissue", "LUSC"]
    assert first["measurements"] == pytest.approx(
        {
            "Attention": 0.55,
            "Attention over average": 1.65,
            "Distance to LUAD": 1,
            "Distance to LUSC": 5,
            "Distance to Other tissue": 4,
            "Evidence for LUAD": 1.65,
            "Evidence for LUSC": -1.65,
        }
    )


def test_rings_are_closed_and_counted_from_the_scanned_area(shifted_result):
    collection = json.loads(geojson(shifted_result))
    assert collection["type"] == "FeatureCollection"
    assert collection["features"][0]["geometry"] == {
        "type": "Polygon",
        "coordinates": [[[100, 60], [356, 60], [356, 316], [100, 316], [100, 60]]],
    }


def test_without_prototypes_tiles_are_classed_by_attention(make_result):
    high, low, _ = (tile["classification"] for tile in properties(make_result(prototypes=False)))
    assert (high["name"], low["name"]) == ("Attention above average", "Attention below average")
    assert high["color"] != low["color"]


def test_a_class_name_has_no_part_that_qupath_would_refuse(make_result):
    first, _, third = properties(make_result(classes=(":Grade::3", "two\nlines")))
    assert [tile["classification"]["name"] for tile in (first, third)] == ["Grade: 3", "two lines"]


def test_a_measurement_that_is_not_a_number_is_left_out(make_result):
    distances = np.array([[1, np.inf, np.nan]] * 3, np.float32)
    names = properties(make_result(distances=distances))[0]["measurements"]
    assert [name for name in names if "Distance" in name] == ["Distance to LUAD"]


def test_an_unfamiliar_slides_file_carries_the_warning(make_result):
    assert UNFAMILIAR in json.loads(geojson(make_result(unfamiliar=True)))["notes"]
