import os

import pytest

from tests.drawing import draw, write_slide
from tests.tasks import task_for
from tpmil.features.files import write_bag
from tpmil.pipeline.slide.analyse import analyse_slide
from tpmil.slides.finding import find_files
from tpmil.slides.slide import open_slide
from tpmil.store import cache
from tpmil.store.features import FeatureStore


@pytest.fixture
def slide(tmp_path):
    with open_slide(write_slide(tmp_path / "a.tiff", draw((512, 512)))) as slide:
        yield slide


@pytest.fixture
def bag(slide):
    """The slide's features, which are stored nowhere."""
    _, bag = analyse_slide(task_for(slide.path), slide)
    cache.clear()
    return bag


def test_shifted_patches_are_found_whatever_their_file_is_called(slide, bag):
    write_bag(bag, cache.path_of("shifted", "0123456789abcdef0123.h5"))
    (found,) = FeatureStore(slide, bag.recipe, "auto").extra()
    assert found.features.equal(bag.features)


def test_a_folder_is_searched_again_only_once_it_has_changed(slide, bag, tmp_path, monkeypatch):
    (folder := tmp_path / "features").mkdir()
    searched = []
    monkeypatch.setattr(
        "tpmil.store.features.find_files",
        lambda folders, suffixes: searched.extend(folders) or find_files(folders, suffixes),
    )
    os.utime(folder, (1, 1))
    for _ in range(3):
        assert FeatureStore(slide, bag.recipe, "auto", [folder]).find() is None
    assert searched.count(folder) == 1
    write_bag(bag, folder / "its old name.h5")
    assert FeatureStore(slide, bag.recipe, "auto", [folder]).find().features.equal(bag.features)
