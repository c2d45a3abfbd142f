"""`predict --annotations`, on slides whose map is known: pink is Tumour, and purple is not."""

import json
import shutil

import numpy as np
import pytest

import tpmil as api
from tests.annotations.test_files import asap
from tests.drawing import PINK, PURPLE, draw, write_slide
from tests.models import write_colour_model, write_plain_slide
from tests.regions import region, write_geojson
from tests.slides.conftest import leica  # noqa: F401
from tpmil.annotations.files import read_annotations
from tpmil.annotations.scan import Scan
from tpmil.store.annotations import add_annotations


@pytest.fixture
def pixels():
    """Four rows of patches: four columns of Tumour, and then six that are not."""
    parts = (128, PINK), (192, PURPLE)
    return np.hstack([draw((width, 128), blobs=[(0.5, 0.5, 9, colour)]) for width, colour in parts])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_colour_model(tmp_path_factory.mktemp("model") / "colours.safetensors")


@pytest.fixture
def predict(tpmil, tmp_path, pixels, model):
    write_slide(tmp_path / "slides/a.tiff", pixels, compression="zlib")
    write_plain_slide(tmp_path / "slides/b.tiff", PURPLE, (128, 128))

    def run(*options):
        folders = "--out", tmp_path / "out", "--annotations", tmp_path / "outlines"
        printed = tpmil("predict", tmp_path / "slides", "--model", model, *folders, *options)
        metrics = tmp_path / "out/metrics.json"
        return printed, json.loads(metrics.read_bytes()) if metrics.exists() else {}

    return run


def test_outlines_of_tumour_alone_are_exhaustive_and_normal_slides_need_no_file(predict, tmp_path):
    (tmp_path / "outlines").mkdir()
    (tmp_path / "outlines/a.xml").write_bytes(asap(("_0", 0, 0, 160, 128), ("_2", 0, 0, 32, 32)))
    printed, metrics = predict()
    scores = metrics["by_patch"]
    assert (printed.status, scores["confusion"]) == (0, [[15, 4], [1, 20]])
    assert scores["dice"]["Tumour"]["value"] == pytest.approx(30 / 35)
    assert scores["balanced_accuracy"]["value"] == pytest.approx((15 / 19 + 20 / 21) / 2)
    report = (tmp_path / "out/report.html").read_text()
    for text in printed.said, report:
        assert "0.857" in text and "every unmarked patch counts as other tissue" in text
    assert "a.xml" not in report

    (tmp_path / "labels.csv").write_text("slide_id,label\na,Tumour\nb,Normal\n")
    _, metrics = predict("--labels", tmp_path / "labels.csv")
    assert (metrics["slides"], metrics["by_patch"]["confusion"]) == (2, [[15, 4], [1, 36]])
    assert "Dice" in (tmp_path / "out/report.html").read_text()
    assert predict("--unmarked", "skip")[1]["by_patch"]["confusion"] == [[15, 4], [0, 0]]
    # A tumour slide whose tumour was not outlined would count as all other tissue.
    write_geojson(tmp_path / "outlines/b.geojson", ("negative", 0, 0, 32, 32))
    (tmp_path / "labels.csv").write_text("slide_id,label\na,Tumour\nb,Tumour\n")
    _, metrics = predict("--labels", tmp_path / "labels.csv", "--unmarked", "negative")
    assert metrics["by_patch"]["slides"] == 1


def test_an_empty_file_means_no_tumour_even_beside_an_ignore_region(predict, tmp_path):
    write_geojson(tmp_path / "outlines/a.geojson", ("Tumour", 0, 0, 128, 128))
    write_geojson(tmp_path / "outlines/b.geojson")
    add_annotations(tmp_path / "slides/b.tiff", [region("Ignore*", 0, 0, 32, 32)])
    assert predict()[1]["by_patch"]["confusion"] == [[16, 0], [0, 24 + 15]]


def test_other_names_are_listed_and_can_be_mapped_and_ignore_changes_the_verdict(predict, tmp_path):
    regions = ("Met", 0, 0, 64, 64), ("Other tissue", 128, 0, 160, 128), ("Fold", 160, 0, 320, 128)
    write_geojson(tmp_path / "outlines/a.tiff.geojson", *regions)
    write_geojson(tmp_path / "outlines/c.geojson")
    printed, metrics = predict()
    assert "“Met” (1), “Fold” (1). Map them" in printed.said and "c.geojson" in printed.said
    assert "a: Normal" in printed.said and metrics["by_patch"]["auc"]["value"] is None
    printed, metrics = predict("--region-classes", "tumour=Met,Ignore=Fold")
    assert "a: Tumour" in printed.said and "Ignore regions: 20 patches" in printed.said
    assert "Only marked patches are scored" in printed.said
    assert metrics["by_patch"]["confusion"] == [[4, 0], [0, 4]]
    assert predict("--region-classes", "Tumour=Mets")[0].status == 2
    add_annotations(tmp_path / "slides/a.tiff", [region("Ignore*", 128, 0, 160, 32)])
    _, metrics = predict("--region-classes", "tumour=Met", "--export", "geojson")
    assert metrics["by_patch"]["confusion"] == [[4, 0], [0, 3]]
    features = json.loads((tmp_path / "out/a/qupath.geojson").read_bytes())["features"]
    assert [each["properties"]["name"][-1] for each in features[39:]] == ["1", "2", "3", "4"]


def test_a_bad_file_ends_the_command_in_one_sentence_before_any_work(predict, tmp_path, encoded):
    write_geojson(tmp_path / "outlines/b.geojson", ("Tumour", 200, 0, 300, 100))
    printed, _ = predict()
    assert printed.status == 1 and "b.geojson seems to be drawn on another" in printed.complaints[0]
    assert (len(printed.complaints), encoded, (tmp_path / "out").exists()) == (1, [], False)


def test_outlines_land_on_a_scan_with_an_offset_even_from_its_features_alone(
    leica,  # noqa: F811
    model,
    tmp_path,
):
    api.extract(leica, tmp_path / "features", patch_size=32, input_size=32)
    outlines = write_geojson(tmp_path / "outlines/leica.geojson", ("Tumour", 0, 0, 128, 128)).parent
    for source in leica, tmp_path / "features":
        api.predict(source, tmp_path / "out", model=model, annotations=outlines)
        scores = json.loads((tmp_path / "out/metrics.json").read_bytes())["by_patch"]
        assert (scores["confusion"], scores["auc"]["value"]) == ([[16, 0], [0, 24]], 1)
    write_geojson(outlines / "leica.geojson", ("Tumour", 500, 500, 600, 600))
    said = []
    api.predict(source, tmp_path / "out", model=model, annotations=outlines, progress=said.append)
    assert any("regions mostly miss the tissue" in step.message for step in said)
    assert not (tmp_path / "out/metrics.json").exists()


def test_the_apps_regions_reach_the_qupath_export_and_come_back(
    leica,  # noqa: F811
    model,
    tmp_path,
):
    api.predict(leica, tmp_path / "out", model=model, export="geojson")
    drawn = add_annotations(leica, [region("Stroma", 1001, 603, 1100.5, 700, author="Dr Ng")])
    api.predict(leica, tmp_path / "out", model=model, export="geojson")
    with api.open_slide(shutil.copy(leica, tmp_path / "renamed.scn")) as slide:
        found = read_annotations(tmp_path / "out/leica/qupath.geojson", Scan.of(slide))
    assert (found.annotations, found.skipped) == (drawn, {"tile": 40})
