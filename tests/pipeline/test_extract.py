import os
from dataclasses import replace

import pytest

from tests.drawing import PINK, corrupt_tile, draw, write_slide
from tpmil.features.files import read_bag, write_bag

SMALL = draw((512, 512), blobs=[(0.5, 0.5, 0.45, PINK)])


def test_extract_writes_what_it_can_and_names_what_it_cannot(tpmil, tmp_path):
    slides, out = tmp_path / "slides", tmp_path / "out"
    write_slide(slides / "é a.1.TIFF", SMALL)
    write_slide(slides / "blank.tiff", draw((512, 512), blobs=()))
    (slides / "broken.svs").write_text("not a slide")
    outcome = tpmil("extract", slides, "--out", out, "--patch-size", 128, "--input-size", 64)
    assert outcome.status == 1 and "blank: no tissue" in outcome.said
    assert len(outcome.complaints) == 1 and "broken.svs" in outcome.complaints[0]
    (bag,) = map(read_bag, out.iterdir())
    assert (bag.slide_id, bag.grid.size, bag.recipe.input_size) == ("é a.1", 128, 64)
    assert bag.features.shape[1] == 1024 and bag.recipe.weights


def test_a_change_of_tissue_detection_that_finds_the_same_patches_is_recorded(
    tpmil, tmp_path, encoded, monkeypatch
):
    command = "extract", write_slide(tmp_path / "a.tiff", SMALL), "--out", tmp_path / "out"
    tpmil(*command)
    encoded.clear()
    monkeypatch.setattr("tpmil.versions.TISSUE", 99)
    assert tpmil(*command).status == 0
    assert (read_bag(tmp_path / "out/a.h5").tissue_version, encoded) == (99, [])


def test_features_made_another_way_are_not_overwritten(tpmil, tmp_path):
    command = "extract", write_slide(tmp_path / "a.tiff", SMALL), "--out", tmp_path / "out"
    assert tpmil(*command, "--input-size", 64).status == 0
    outcome = tpmil(*command)
    assert outcome.status == 1 and "would be lost" in outcome.complaints[0]
    assert read_bag(tmp_path / "out/a.h5").recipe.input_size == 64


def test_a_namesake_from_another_folder_does_not_overwrite_features(tpmil, tmp_path):
    def extract(site, pixels):
        return tpmil("extract", write_slide(tmp_path / site / "a.tiff", pixels), "--out", tmp_path)

    assert extract("one", SMALL).status == 0
    first = (tmp_path / "a.h5").read_bytes()
    assert "another slide called a" in extract("two", SMALL[::-1]).complaints[0]
    assert (tmp_path / "a.h5").read_bytes() == first
    assert extract("moved", SMALL).status == 0


@pytest.fixture
def skips(tpmil, tmp_path):
    """Extract a.tiff, and tell whether its file was left as it was."""

    def run(*options):
        file = tmp_path / "a.h5"
        before = file.exists() and file.stat().st_ino
        outcome = tpmil("extract", tmp_path / "a.tiff", "--out", tmp_path, *options)
        assert outcome.status == 0
        assert ("finished earlier" in outcome.said) == (file.stat().st_ino == before)
        return file.stat().st_ino == before

    return run


def test_a_rerun_skips_a_slide_unless_it_or_its_scale_has_changed(skips, tmp_path):
    slide, scale = write_slide(tmp_path / "a.tiff", SMALL, mpp=None), "--slide-mpp=0.5"
    assert not skips(scale) and skips(scale)
    write_slide(slide, SMALL[::-1], mpp=None)
    os.utime(slide, (0, 0))  # Replaced by an older file, whose patches lie in the same places.
    assert not skips(scale) and skips(scale)
    slide.touch()
    assert skips(scale)
    assert not skips(scale, "--mpp=0.505") and not skips(scale)
    assert not skips("--slide-mpp=0.45") and skips("--slide-mpp=0.45")


def test_a_rerun_tries_lost_patches_again(skips, tmp_path):
    corrupt_tile(write_slide(tmp_path / "a.tiff", SMALL), 0, 0)
    assert not skips() and not skips()


@pytest.mark.parametrize(
    ("asked", "enough"),
    [
        ("fp32", {"fp32"}),
        ("auto", {"fp32", "bf16", "fp16"}),
        ("int8", {"fp32", "bf16", "fp16", "int8"}),
    ],
)
def test_a_file_is_finished_only_if_it_is_as_precise_as_was_asked(
    tpmil, skips, tmp_path, asked, enough
):
    slide = write_slide(tmp_path / "a.tiff", SMALL)
    said = tpmil("extract", slide, "--out", tmp_path, f"--precision={asked}").said
    assert ("int8 was not accurate" in said) == (asked == "int8")
    bag = read_bag(tmp_path / "a.h5")
    for precision in "fp32", "bf16", "fp16", "int8":
        write_bag(replace(bag, precision=precision), tmp_path / "a.h5")
        assert skips(f"--precision={asked}") == (precision in enough), precision


def test_a_folder_without_slides_is_named(tpmil, tmp_path):
    outcome = tpmil("extract", tmp_path, "--out", tmp_path / "out")
    assert (outcome.status, outcome.complaints) == (1, [f"There are no slides in {tmp_path}."])
