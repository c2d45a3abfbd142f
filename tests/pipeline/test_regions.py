"""Ignore and Include regions, on a slide whose left half is Tumour and whose right is Normal."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import tpmil
from tests.drawing import GLASS, PINK, PURPLE, draw, write_slide
from tests.models import write_colour_model, write_features, write_plain_slide
from tests.regions import box, region
from tests.tasks import analysed, task_for
from tpmil.analysis.regions import region_figures
from tpmil.annotations.annotation import IGNORE, INCLUDE, Annotation
from tpmil.annotations.shapes import outline
from tpmil.errors import NoTissue
from tpmil.pipeline.slide.analyse import FirstLookJob, analyse_slide
from tpmil.pipeline.slide.first_look import first_look_of
from tpmil.pipeline.slide.provisional_map import ProvisionalMap, provisional_of
from tpmil.pipeline.views.features import stored_features
from tpmil.progress import ignore_progress
from tpmil.store import results
from tpmil.store.annotations import add_annotations, delete_annotations, edit_annotation

TUMOUR, GLASS_STRIP = (0, 0, 320, 256), (544, 0, 640, 64)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_colour_model(tmp_path_factory.mktemp("model") / "colours.safetensors")


@pytest.fixture
def slide(tmp_path):
    """Eight rows of patches: ten columns of Tumour, six of Normal, and then glass."""
    parts = (320, PINK), (192, PURPLE), (128, GLASS)
    strips = [draw((width, 256), blobs=[(0.5, 0.5, 9, colour)]) for width, colour in parts]
    return write_slide(tmp_path / "slides/a.tiff", np.hstack(strips), compression="zlib")


def test_ignoring_gives_the_answer_without_the_region_everywhere_and_encodes_nothing(
    slide, model, encoded, tmp_path
):
    whole = analysed(slide, model)
    # Neither covers over half of the first column, and together they do.
    first, second = region(IGNORE, 0, 0, 14, 256), region("Tumour", 18, 0, 320, 256)
    add_annotations(slide, [first, second])
    encoded.clear()
    before = analysed(slide, model)
    foreseen = region_figures(second, [first, second], before, task_for(slide, model).model, 0.5)
    add_annotations(slide, [replace(second, name=IGNORE)])
    after = analysed(slide, model)
    assert (whole.prediction, after.prediction) == ("Tumour", "Normal")
    assert (before.ignored, after.ignored, len(after)) == (0, 80, len(whole) - 80)
    assert "Left out by Ignore regions: 80 patches." in after.warnings
    idle = ["Nothing is left out by 1 Ignore region." in str(a.notes) for a in (before, after)]
    assert idle == [True, False]
    assert list(foreseen.without.values()) == pytest.approx(after.probabilities, abs=1e-6)

    table = tpmil.predict(slide, tmp_path / "out", model=model)
    with tpmil.open_slide(slide) as opened:
        result = tpmil.analyse(opened, tpmil.load_model(model))
    assert table.p_Normal[0] == pytest.approx(after.probabilities[0])
    assert "Ignore regions: 80 patches" in table.message[0]
    assert (result.prediction, result.table().x.min(), len(result.bag)) == (
        "Normal",
        320,
        len(after),
    )
    delete_annotations(slide, [1, 3])
    assert task_for(slide, model).analysis().key == whole.key
    assert encoded == []


def test_including_encodes_only_the_new_patches_once(slide, model, encoded, monkeypatch):
    monkeypatch.setattr(results, "SAMPLE", 16)
    whole = analysed(slide, model)
    encoded.clear()
    add_annotations(slide, [region(INCLUDE, 400, 0, 640, 64)])
    more = analysed(slide, model)
    assert sum(encoded) == more.included == len(more) - len(whole) >= 6
    assert f"Added by Include regions: {more.included} patches." in more.warnings
    add_annotations(slide, [region(IGNORE, 608, 0, 640, 256), region(IGNORE, 0, 0, 32, 32)])
    fewer = analysed(slide, model)
    assert (sum(encoded), fewer.included, fewer.ignored) == (more.included, more.included - 2, 1)
    patches, _ = stored_features(task_for(slide, model), fewer, 1000)
    assert len(patches) == len(fewer)


def test_a_slide_without_tissue_can_be_given_some_and_can_lose_it_all(tmp_path, model):
    blank = write_plain_slide(tmp_path / "blank.tiff", GLASS, (256, 256))
    add_annotations(blank, [region(INCLUDE, 0, 0, 64, 64)])
    assert len(analysed(blank, model)) == 4
    pink = write_plain_slide(tmp_path / "pink.tiff", PINK, (128, 128))
    add_annotations(pink, [region(IGNORE, 0, 0, 128, 128)])
    with pytest.raises(NoTissue, match="all of it lies in Ignore regions"):
        analysed(pink, model)
    assert task_for(pink, model).outcome().status == "no_tissue"


def test_regions_drawn_on_a_slide_reach_its_feature_file(slide, model, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "SAMPLE", 16)
    tpmil.extract(slide, tmp_path / "features", patch_size=32, input_size=32)
    add_annotations(slide, [region(IGNORE, *TUMOUR), region(INCLUDE, *GLASS_STRIP)])
    alone = analysed(features := tmp_path / "features/a.h5", model)
    assert (alone.prediction, alone.ignored, alone.included) == ("Normal", 80, 0)
    assert "The Include regions are not applied" in alone.notes[-1]
    _, stored = stored_features(task_for(features, model), alone, 1000)
    assert len(stored) == len(alone)
    assert analysed(slide, model, features=features).included == 6


def test_features_without_places_say_that_nothing_was_ignored(tmp_path):
    features = write_features(tmp_path / "a.pt")
    add_annotations(features, [region(IGNORE, *TUMOUR)])
    analysis = analysed(features)
    assert len(analysis) == len(torch.load(features)) and "are not applied" in analysis.notes[-1]


def test_a_first_look_leaves_out_what_is_ignored(tmp_path, model):
    slide = write_plain_slide(tmp_path / "large.tiff", PINK)
    add_annotations(slide, [region(IGNORE, 0, 0, 640, 1024)])
    FirstLookJob(task := task_for(slide, model)).run(ignore_progress)
    assert first_look_of(task).patches == pytest.approx(250, abs=10)


def test_the_map_so_far_leaves_out_what_is_ignored(slide, model):
    add_annotations(slide, [region(IGNORE, *TUMOUR)])
    task = task_for(slide, model)
    with task.open() as opened, ProvisionalMap(task) as preview:
        analysis, _ = analyse_slide(task, opened, preview=preview)
        assert np.array_equal(provisional_of(task).grid.coords, analysis.grid.coords)


def test_a_region_that_is_reshaped_gets_a_new_result(slide, model):
    add_annotations(slide, [region(IGNORE, 0, 0, 32, 32)])
    assert analysed(slide, model).ignored == 1
    edit_annotation(slide, 1, "", shape=box(0, 0, 96, 32))
    assert analysed(slide, model).ignored == 3


def test_a_regions_figures_weigh_each_patch_by_its_overlap(slide, model):
    analysis, scorer = analysed(slide, model), task_for(slide, model).model
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    speck = Annotation(outline(5 * circle + (64, 64)))
    astride = Annotation(outline(100 * circle + (320, 128)))
    small = region_figures(speck, [], analysis, scorer, 0.5)
    assert small.area == pytest.approx(np.pi * 0.0025**2, rel=0.01)
    assert small.composition == pytest.approx({"Tumour": 1, "negative": 0})
    assert list(small.without.values()) == pytest.approx(analysis.probabilities)
    large = region_figures(astride, [], analysis, scorer, 0.5)
    assert large.composition == pytest.approx({"Tumour": 0.5, "negative": 0.5}, abs=0.01)
    assert large.attention == pytest.approx(np.pi * 100**2 / 32**2 / len(analysis), rel=0.01)
    assert (large.analysed, large.relative_attention) == pytest.approx((1, 1))
    hidden = region_figures(replace(astride, name=IGNORE), [], analysis, scorer, 0.5)
    assert (hidden.area, hidden.composition, hidden.attention) == (large.area, {}, 0)
    glass = region_figures(region("", *GLASS_STRIP), [], analysis, scorer, None)
    assert (glass.area, glass.analysed, glass.composition) == (None, 0, {})
    assert region_figures(region("", 0, 0, 640, 256), [], analysis, scorer, 0.5).without is None
