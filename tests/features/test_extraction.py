from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.drawing import PINK, corrupt_tile, draw, write_slide
from tests.features.comparing import error
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import Extraction
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.progress import Stopped
from tpmil.slides.grid import PatchGrid, find_patches
from tpmil.slides.readers.tiff import TiffReader
from tpmil.slides.slide import open_slide


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "a.tiff"
    with open_slide(write_slide(path, compression="zlib")) as slide:
        yield slide


@pytest.fixture(scope="module")
def bag(slide, encoder):
    return Extraction(slide, encoder).run()


def stop(progress):
    raise Stopped


def test_each_vector_belongs_to_the_patch_at_its_coordinates(bag, encoder):
    pixels = draw()
    patches = np.stack([pixels[y : y + 256, x : x + 256] for x, y in bag.grid.coords])
    assert len(bag) > 2 * encoder.batch_size
    assert error(bag.features, encoder(patches)) < 0.01


def test_scans_at_20x_and_40x_give_the_same_patches(bag, encoder, tmp_path):
    pixels = draw((3072, 2048), mpp=0.25)
    with open_slide(write_slide(tmp_path / "a.tiff", pixels, mpp=0.25, compression="zlib")) as fine:
        twin = Extraction(fine, encoder).run()
    assert (twin.grid.size, twin.grid.coords.tolist()) == (512, (2 * bag.grid.coords).tolist())
    assert torch.cdist(twin.features, bag.features).argmin(1).tolist() == list(range(len(bag)))


def test_a_corrupt_tile_costs_one_patch_which_is_counted(bag, encoder, tmp_path):
    path, reports = corrupt_tile(write_slide(tmp_path / "a.tiff"), 256, 256), []
    with open_slide(path) as slide:
        damaged = Extraction(slide, encoder).run(reports.append)
    assert (damaged.lost, len(damaged), reports[-1].fraction) == (1, len(bag) - 1, 1)
    assert [256, 256] not in damaged.grid.coords.tolist()


def test_going_evenly_begins_all_over_and_ends_with_the_same_features(slide, encoder, bag):
    extraction = Extraction(slide, encoder)
    with pytest.raises(Stopped):
        extraction.run(stop, evenly=True)
    first = np.sort(bag.grid.coarse_to_fine()[: encoder.batch_size])
    assert extraction.bag().grid.coords.tolist() == bag.grid.coords[first].tolist()
    assert error(extraction.run(evenly=True).features, bag.features) < 1e-3


def test_the_patches_so_far_are_never_copied_and_stay_with_their_places(slide, encoder, bag):
    extraction, blocks = Extraction(slide, encoder), set()

    def look(progress):
        part = extraction.so_far()
        assert error(part.features, bag.features[bag.grid.rows_of(part.grid)]) < 1e-3
        blocks.add(part.features.data_ptr())

    finished = extraction.run(look, evenly=True)
    assert blocks == {finished.features.data_ptr()}


def test_an_interrupted_extraction_goes_on_where_it_stopped(slide, encoder, bag):
    first = Extraction(slide, encoder)
    with pytest.raises(Stopped):
        first.run(stop)
    assert len(first.bag()) == encoder.batch_size
    second = Extraction(slide, encoder, first.bag())
    second.run((reports := []).append)
    assert reports[0].done == 2 * encoder.batch_size
    assert error(second.bag().features, bag.features) < 0.01


def test_earlier_patches_that_are_no_longer_in_the_grid_are_dropped(slide, encoder, bag):
    coords = bag.grid.coords.copy()
    coords[0] = 1280, 0
    extraction = Extraction(slide, encoder, replace(bag, grid=PatchGrid(coords, 256)))
    assert torch.equal(extraction.bag().features, bag.features[1:])


def test_a_slide_begun_in_int8_is_not_passed_off_as_full_precision(slide, encoder, bag):
    begun = replace(bag, features=bag.features[:2], grid=bag.grid[:2], precision="int8")
    extraction = Extraction(slide, encoder, begun)
    assert len(extraction.run()) == len(bag)
    assert extraction.bag().precision == "int8"


def test_tiles_that_patches_share_are_decoded_once(tmp_path, monkeypatch):
    decoded, decode = [], TiffReader._decode
    monkeypatch.setattr("tpmil.slides.readers.tiff.CACHE_BYTES", 24 * 3 * 240**2)
    monkeypatch.setattr("tpmil.features.extraction.core_count", lambda: 1)
    monkeypatch.setattr(TiffReader, "_decode", lambda r, *at: decoded.append(at) or decode(r, *at))
    pixels = draw((2048, 3072), blobs=[(0.5, 0.5, 1, PINK)])
    with open_slide(write_slide(tmp_path / "a.tiff", pixels, tile=(240, 240))) as slide:
        grid, small = (
            find_patches(slide, 0.5, 256).grid,
            Encoder(replace(DEFAULT_RECIPE, input_size=32)),
        )
        decoded.clear()
        Extraction(slide, small, grid=grid).run()
    assert len(decoded) == len(set(decoded)) > len(grid) == 96
