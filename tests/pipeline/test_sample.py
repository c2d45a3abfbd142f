"""Encoding a sample of each slide, and adding to it later."""

import h5py
import numpy as np
import pytest

from tests.drawing import corrupt_tile, draw, write_slide
from tests.tasks import ALL_TISSUE
from tpmil.errors import TPMILError
from tpmil.features.files import read_bag
from tpmil.features.recipe import DEFAULT_ENCODER, Recipe
from tpmil.pipeline.encoding import EncoderOptions, encode_slide
from tpmil.pipeline.extract import extract
from tpmil.progress import Stopped, ignore_progress
from tpmil.slides.slide import open_slide

RECIPE = Recipe(DEFAULT_ENCODER, mpp=0.5, patch_size=128, input_size=32)
SMALL_INPUT = "--patch-size", 128, "--input-size", 32
PATCHES = 96


@pytest.fixture
def slide(tmp_path):
    return write_slide(tmp_path / "slides/a.tiff", draw(blobs=ALL_TISSUE))


@pytest.fixture
def run(tpmil, slide, tmp_path):
    def run(*options, out="out"):
        outcome = tpmil("extract", slide, "--out", tmp_path / out, *SMALL_INPUT, *options)
        assert outcome.status == 0, outcome.complaints
        return outcome.said

    return run


def encode(path, sample=None, progress=ignore_progress):
    with open_slide(path) as slide:
        return encode_slide(slide, RECIPE, EncoderOptions(), (), progress, sample=sample)


def interrupt(path, after):
    def stop(step):
        if step.stage == "Analysing" and step.done >= after:
            raise Stopped

    with pytest.raises(Stopped):
        encode(path, progress=stop)


def test_a_file_says_that_it_is_a_sample_until_later_runs_have_added_the_rest(
    run, tmp_path, encoded
):
    def state():
        with h5py.File(tmp_path / "out/a.h5") as file:
            attributes = file.attrs["sampled_from"], file.attrs["tpmil_format"]
            return sum(encoded), len(file["features"]), *attributes

    assert "A sample of 10 of its 96 patches." in run("--sample", 10)
    assert state() == (10, 10, PATCHES, 2)
    assert "finished earlier" in run("--sample", 10)
    run("--sample", 50)
    assert state() == (50, 50, PATCHES, 2)
    assert "96 patches" in run()
    assert state() == (PATCHES, PATCHES, 0, 1)


@pytest.mark.parametrize("held", [(), ("--sample", 30)])
def test_a_file_is_never_cut_down(run, tmp_path, held):
    run(*held)
    before = (tmp_path / "out/a.h5").read_bytes()
    assert "not cut down" in run("--sample", 10)
    assert (tmp_path / "out/a.h5").read_bytes() == before


@pytest.mark.parametrize(
    "earlier",
    [
        lambda path: encode(path),
        lambda path: encode(path, 7),
        lambda path: encode(path, 50),
        lambda path: interrupt(path, 40),
    ],
    ids=["whole", "smaller", "larger", "interrupted"],
)
def test_a_sample_is_the_same_whatever_was_stored(run, slide, tmp_path, monkeypatch, earlier):
    run("--sample", 21, out="fresh")
    monkeypatch.setenv("TPMIL_HOME", str(tmp_path / "another home"))
    earlier(slide)
    run("--sample", 21)
    fresh, later = (read_bag(tmp_path / folder / "a.h5") for folder in ("fresh", "out"))
    assert np.array_equal(fresh.grid.coords, later.grid.coords)
    assert np.allclose(fresh.features, later.features, atol=1e-4)
    with h5py.File(fresh.path) as one, h5py.File(later.path) as other:
        assert dict(one.attrs) == dict(other.attrs)


def test_no_patch_is_encoded_twice_in_any_order_of_requests(run, slide, encoded):
    assert len(encode(slide, 5)) == len(encode(slide, 5)) == sum(encoded) == 5
    interrupt(slide, 30)
    in_flight = sum(encoded) - 33  # Batches that were under way when it stopped are not kept.
    run("--sample", 20)
    assert (len(encode(slide)), sum(encoded) - in_flight) == (PATCHES, PATCHES)


def test_a_slide_with_no_more_patches_than_the_sample_is_whole(slide):
    bag = encode(slide, PATCHES)
    assert (len(bag), bag.sampled_from) == (PATCHES, 0)


def test_a_sample_never_reads_the_whole_slide_for_a_checksum(slide, monkeypatch):
    for module in "pipeline.encoding", "store.features":
        monkeypatch.setattr(f"tpmil.{module}.checksum", lambda path: pytest.fail("read whole"))
    encode(slide, 5)
    slide.touch()
    assert len(encode(slide, 8)) == 8


def test_an_interrupted_completion_leaves_the_sample_file_as_it_was(run, slide, tmp_path):
    def stop(step):
        if step.detail == "Analysing":
            raise KeyboardInterrupt

    run("--sample", 10)
    before = (tmp_path / "out/a.h5").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        extract(slide, tmp_path / "out", patch_size=128, input_size=32, progress=stop)
    assert (tmp_path / "out/a.h5").read_bytes() == before


def test_a_sample_counts_its_lost_patches_and_tries_them_again(run, slide):
    corrupt_tile(slide, 0, 0)
    assert "A sample of 23 of its 96 patches, and 1 lost" in run("--sample", 24)
    assert "finished earlier" not in run("--sample", 24)


@pytest.mark.parametrize("sample", [0, -5, 0.5, "10"])
def test_a_sample_is_a_positive_whole_number(slide, tmp_path, sample):
    with pytest.raises(TPMILError, match="whole number of patches"):
        extract(slide, tmp_path / "out", sample=sample)
