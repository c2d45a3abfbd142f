import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.regions import box, corners, region
from tpmil.annotations import files
from tpmil.annotations.annotation import IGNORE, INCLUDE, Annotation, class_name
from tpmil.annotations.files import parse_annotations, read_annotations
from tpmil.annotations.geojson import collection, feature
from tpmil.annotations.scan import Scan
from tpmil.annotations.shapes import from_rings, tidy
from tpmil.errors import TPMILError

SCAN = Scan("a", (1001, 603), (2000, 2000), "key")
SQUARE = {"type": "Polygon", "coordinates": [corners(0, 0, 100, 100)]}
RINGS = st.lists(st.tuples(*[st.floats(1, 1999)] * 2), min_size=3, max_size=8)
SHAPES = st.builds(
    lambda ring, hole: tidy(from_rings([[ring]], SCAN.origin) - from_rings([[hole]], SCAN.origin)),
    RINGS,
    RINGS,
).filter(bool)
NAMES = st.sampled_from(["", "negative", IGNORE, INCLUDE, ":Grade::3"]) | st.text().map(class_name)
REGIONS = st.builds(
    Annotation, SHAPES, NAMES, st.integers(1, 999), st.text(), st.datetimes(timezones=st.just(UTC))
)
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.just(10**400)
    | st.floats()
    | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


def exported(regions, scan=SCAN):
    return collection([feature(each, scan, (0, 0, 0)) for each in regions], scan)


def parsed(content, scan=SCAN):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return parse_annotations("a.file", data, scan)


def asap(*regions, kind="Polygon"):
    """Each region is a group and its edges. The corners are out of order, with decimal commas."""
    elements = []
    for group, *edges in regions:
        points = [
            f'<Coordinate Order="{n}" X="{x},0" Y="{y}"/>'
            for n, (x, y) in enumerate(corners(*edges)[:4])
        ]
        points = "".join(points[::2] + points[1::2])
        elements.append(
            f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>{points}</Coordinates>'
            "</Annotation>"
        )
    text = f"<ASAP_Annotations><Annotations>{''.join(elements)}</Annotations></ASAP_Annotations>"
    return f'<?xml version="1.0"?>\n{text}'.encode()


def is_read_or_refused_in_a_sentence(content):
    try:
        regions = parsed(content).annotations
    except TPMILError as error:
        return error.message.startswith("a.file ") and error.message.endswith(".")
    return all(each.shape.is_valid and each.shape.area and each.title for each in regions)


def places(content):
    """The container and the key of each value in a JSON document."""
    for key, value in content.items() if isinstance(content, dict) else enumerate(content):
        yield content, key
        yield from places(value) if isinstance(value, dict | list) else ()


@settings(deadline=None, max_examples=80)
@given(st.lists(REGIONS, max_size=3, unique_by=lambda each: each.number))
def test_exported_annotations_come_back_the_same(regions):
    assert parsed(exported(regions)).annotations == regions


@settings(deadline=None, max_examples=500)
@given(st.data())
def test_geojson_with_any_part_replaced_or_missing_is_read_or_refused_in_a_sentence(data):
    content = json.loads(exported([region("A", 1100, 700, 1200, 800, number=1)]))
    container, key = data.draw(st.sampled_from(list(places(content))))
    container[key] = data.draw(JSON)
    if data.draw(st.booleans()):
        del container[key]
    assert is_read_or_refused_in_a_sentence(content)


@settings(deadline=None, max_examples=400)
@given(
    st.sampled_from(
        [asap(("_0", 1100, 700, 1200, 800)), exported([region("A", 1100, 700, 1200, 800)])]
    ),
    st.integers(0, 450),
    st.integers(0, 450),
    st.binary(max_size=6) | st.sampled_from([b"nan", b"1e999", b"-", b"&a;", b'" Y="', b"\\ud800"]),
)
def test_a_file_with_any_bytes_changed_is_read_or_refused_in_a_sentence(data, start, cut, new):
    assert is_read_or_refused_in_a_sentence(data[:start] + new + data[start + cut % 7 :])
    assert is_read_or_refused_in_a_sentence(data[:cut])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b'<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a>&y;</a>', "XML entities"),
        ('<!DOCTYPE a [<!ENTITY x "xx">]><a>&x;</a>'.encode("utf-16"), "XML entities"),
        (b'<Annotations MicronsPerPixel="0.5"/>', "XML is not ASAP's"),
        (b"[" * 10**6, "is damaged"),
        (b"", "is damaged"),
        (b"<a>" * 2 * 10**6, "too many objects"),
        (b'{"tpmil": {"format": 2}}', "written by a newer TPMIL"),
        ([{"geometry": SQUARE}] * 10_001, "10,001 regions, and the limit is 10,000"),
        ([{"geometry": SQUARE | {"coordinates": [[[0, float("nan")]] * 4]}}], "are not valid"),
    ],
    ids=range(9),
)
def test_a_refusal_names_its_cause(data, reason):
    with pytest.raises(TPMILError, match=reason):
        parsed(data)


def test_an_oversized_file_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "a.xml").open("wb") as file:
        file.truncate(100 * files.MAX_BYTES)
    with pytest.raises(TPMILError, match=r"a\.xml holds more than 50 MB"):
        read_annotations(tmp_path / "a.xml", SCAN)
    with pytest.raises(TPMILError, match="more than 50 MB"):
        parsed(bytes(files.MAX_BYTES + 1))


def test_qupaths_old_and_new_forms_are_read_from_the_scanned_areas_origin():
    holed = {"type": "Polygon", "coordinates": [corners(0, 0, 100, 100), corners(10, 10, 20, 20)]}
    found = parsed(
        [
            {"geometry": holed, "properties": {"classification": {"name": "Tumor", "colorRGB": 1}}},
            {"geometry": SQUARE, "properties": {"classification": {"names": ["A", "B"]}}},
            {"geometry": SQUARE, "properties": {"classification": {"name": "Other tissue"}}},
            {"geometry": SQUARE, "properties": {"objectType": "annotation", "name": "Mine"}},
            {"geometry": SQUARE, "properties": {"objectType": "detection"}},
            {"geometry": {"type": "Point", "coordinates": [1, 2]}, "properties": None},
        ]
    )
    assert [each.name for each in found.annotations] == ["Tumor", "A: B", "negative", ""]
    assert [each.number for each in found.annotations] == [1, 2, 3, 4]
    shape = found.annotations[0].shape
    assert (shape.bounds, shape.area) == ((1001, 603, 1101, 703), 9900)
    assert found.skipped == {"detection": 1, "point or line": 1}


def test_a_class_that_was_changed_in_qupath_wins_over_the_exported_one():
    drawn = region("A", 1100, 700, 1200, 800, number=4, author="Dr Ng", time=datetime.now(UTC))
    content = json.loads(exported([drawn, drawn]))
    content["features"][1]["properties"]["classification"]["name"] = "B"
    assert parsed(content).annotations == [drawn, replace(drawn, name="B", number=5)]


@pytest.mark.parametrize("groups", [("_0", "_2"), ("Tumor", "Exclusion"), ("Tumor", "normal")])
def test_camelyons_exclusions_become_holes_and_its_pixels_are_level_0(groups):
    tumour, exclusion = groups
    data = asap(
        (exclusion, 1200, 800, 1400, 1000),
        (tumour, 1100, 700, 1500, 1100),
        (tumour, 1250, 850, 1260, 860),  # An island in the hole.
        (exclusion, 2000, 2000, 2100, 2100),
    )
    large, island, lone = parsed(data).annotations
    assert (large.name, large.shape.area) == ("Tumor", 400**2 - 200**2)
    assert (island.shape, lone.name) == (box(1250, 850, 1260, 860), "negative")
    assert parsed(asap(("A", 1100, 700, 1500, 1100), kind="PointSet")).annotations == []


def test_normal_tissue_that_only_borders_on_a_tumour_is_kept():
    data = asap(("Tumor", 1100, 700, 1500, 1100), ("Normal", 1490, 700, 1800, 1100))
    found = [(each.name, each.shape.area) for each in parsed(data).annotations]
    assert found == [("Tumor", 390 * 400), ("negative", 310 * 400)]


def test_a_file_that_was_drawn_for_another_slide_is_noticed():
    data = exported([region("A", 1100, 700, 1200, 800)])
    renamed, converted = replace(SCAN, slide_id="b"), replace(SCAN, key="other")
    assert parsed(data, renamed) == parsed(data, converted) == parsed(data, Scan("a"))
    for other in replace(converted, slide_id="b"), replace(converted, size=(4000, 4000)):
        with pytest.raises(TPMILError, match="drawn on another scan, called a"):
            parsed(data, other)
    with pytest.raises(TPMILError, match="1 of its 1 regions lie outside a"):
        parsed(asap(("A", 5000, 5000, 6000, 6000)))
