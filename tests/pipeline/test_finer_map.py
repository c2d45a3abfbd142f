from dataclasses import replace

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import tpmil as api
from tests.drawing import PINK, PURPLE, draw, write_slide
from tests.tasks import task_for
from tpmil.errors import UnreadableRegion
from tpmil.features.files import write_bag
from tpmil.files import demo_model_path
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.pipeline.slide import extra_patches, finer_map
from tpmil.progress import Stopped
from tpmil.render.canvas import ThumbnailCanvas
from tpmil.render.layers import Layer
from tpmil.slides.slide import Slide
from tpmil.store import cache
from tpmil.tables import read_table

BORDER = 896  # Through the middle of a patch.


def write_strip(path, turned=False):
    """Five patches in a row on glass: pink up to a sharp border, and then purple."""
    pixels = draw((1792, 768), blobs=())
    for colour, columns in (PINK, np.s_[256:BORDER]), (PURPLE, np.s_[BORDER:1536]):
        # The same cells every 64 pixels, so that only the border tells patches apart.
        tissue = np.tile(draw((64, 64), blobs=[(0.5, 0.5, 1, colour)]), (4, 28, 1))
        pixels[256:512, columns] = tissue[:, columns]
    return write_slide(path, pixels.swapaxes(0, 1) if turned else pixels, compression="zlib")


@pytest.fixture
def strip(tmp_path):
    return write_strip(tmp_path / "a.tiff")


@pytest.fixture
def encoded(monkeypatch):
    """The corners of the shifted patches that are sent to be encoded."""
    corners, extraction = [], extra_patches.Extraction

    def spy(slide, encoder, grid):
        corners.extend(grid.coords.tolist())
        return extraction(slide, encoder, grid=grid)

    monkeypatch.setattr(extra_patches, "Extraction", spy)
    return corners


@pytest.mark.parametrize("axis", "xy")
def test_the_finer_map_changes_at_the_border_and_is_level_beyond_its_reach(tmp_path, axis):
    with api.open_slide(write_strip(tmp_path / "a.tiff", axis == "y")) as slide:
        cells = api.analyse(slide, overlap=0.75).cells()
    assert (len(cells), set(cells["size"])) == (5 * 16, {64})
    profile = cells.groupby(axis).mean(numeric_only=True).filter(like="d_")
    pink, purple = profile.iloc[0], profile.iloc[-1]
    # A patch that crosses the border reaches three cells to either side of it.
    is_pink, is_purple = (np.isclose(profile, pure, rtol=1e-3).all(1) for pure in (pink, purple))
    assert profile.index[is_pink].tolist() == list(range(256, BORDER - 192, 64))
    assert profile.index[is_purple].tolist() == list(range(BORDER + 192, 1536, 64))


def test_the_finer_picture_changes_colour_where_its_cells_do(strip):
    with api.open_slide(strip) as slide:
        result = api.analyse(slide, overlap=0.5)
        canvas, cells = ThumbnailCanvas.of(result.shown, 1792), result.shown.finer.cells
    levels = (cells.coords[:, 0] >= BORDER).astype(np.uint8)
    layer = Layer("side", "", "", levels, np.array([[0, 0, 0, 0], [0, 0, 0, 255]], np.uint8))
    rows, columns = np.nonzero((np.array(canvas.painted(layer, cells)) != canvas.image).any(2))
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (BORDER, 1535, 256, 511)


def test_overlap_adds_finer_pictures_and_cells_and_changes_no_answer(tpmil, strip, tmp_path):
    plain, finer = tmp_path / "plain", tmp_path / "finer"
    assert tpmil("predict", strip, "--out", plain, "--export=png,geojson,report").status == 0
    options = "--export=geojson,report", "--overlap=0.75"
    assert tpmil("predict", strip, "--out", finer, *options).status == 0
    for name in "predictions.csv", "a/patches.csv", "a/qupath.geojson":
        assert (plain / name).read_bytes() == (finer / name).read_bytes()
    # The report holds the hotspots and the areas, and says in one line when it was made.
    reports = [set((out / "a/report.html").read_text().splitlines()) for out in (plain, finer)]
    assert all("made" in line.lower() for line in reports[0] ^ reports[1])

    cells, patches = read_table(finer / "a/cells.csv"), read_table(finer / "a/patches.csv")
    assert list(cells)[:6] == ["x", "y", "size", "patch", "relative_attention", "prototype"]
    assert (cells[["x", "y"]] // 256 * 256).equals(
        patches.loc[cells.patch, ["x", "y"]].reset_index(drop=True)
    )
    for name in "attention.png", "prototypes.png":
        assert (plain / "a" / name).read_bytes() != (finer / "a" / name).read_bytes()
    tpmil("predict", strip, "--out", finer)
    assert not (finer / "a/cells.csv").exists()


def test_a_shifted_patch_is_encoded_once_whatever_is_asked_for_or_stopped(strip, encoded):
    def stop(progress):
        if progress.stage == "Refining":
            raise Stopped

    with api.open_slide(strip) as slide:
        half = api.analyse(slide, overlap=0.5)
        assert encoded == [[x, 256] for x in (384, 640, 896, 1152)]
        assert api.analyse(slide, overlap=0.5).cells().equals(half.cells()) and len(encoded) == 4
        task = task_for(strip)
        with pytest.raises(Stopped):
            finer_map.refine(task, slide, half.shown.analysis, 0.75, stop)
        assert encoded[4:] == [[x, 256] for x in range(320, 1280, 128)]
        encoded.clear()
        api.analyse(slide, overlap=0.75)
        assert len(encoded) < 8


def test_a_second_model_scores_the_shifted_patches_of_the_first(strip, encoded, tmp_path):
    model = read_checkpoint(demo_model_path())
    model.network.prototypes.data *= 2
    write_checkpoint(replace(model, classes=("A", "B", "C")), tmp_path / "second.safetensors")
    second = api.load_model(tmp_path / "second.safetensors")
    with api.open_slide(strip) as slide:
        first = api.analyse(slide, overlap=0.75).cells()
        encoded.clear()
        # Part of what is there, and then the rest of it.
        shared = [api.analyse(slide, second, overlap=each).cells() for each in (0.5, 0.75)]
        assert encoded == []
        cache.clear()
        fresh = [api.analyse(slide, second, overlap=each).cells() for each in (0.5, 0.75)]
    assert len(encoded) == 12
    for ours, right in zip(shared, fresh, strict=True):
        assert_frame_equal(ours, right, rtol=1e-3)
    assert not np.allclose(first.d_negative, shared[1].d_negative, rtol=1e-2)


def test_shifted_patches_that_cannot_be_read_are_named_and_tried_again(strip, monkeypatch):
    with api.open_slide(strip) as slide:
        api.analyse(slide)
        read = Slide.read

        def flaky(slide, box, *size):
            if box.x == 384:
                raise UnreadableRegion("The share went away.")
            return read(slide, box, *size)

        with monkeypatch.context() as patch, pytest.raises(api.TPMILError, match="lacks 1 patch"):
            patch.setattr(Slide, "read", flaky)
            api.analyse(slide, overlap=0.5)
        assert len(api.analyse(slide, overlap=0.5).cells()) == 20


def test_without_pixels_there_is_no_finer_map_and_the_answer_stands(tpmil, strip, tmp_path):
    with api.open_slide(strip) as slide:
        result = api.analyse(slide)
        with pytest.raises(api.TPMILError, match=r"“50” is not one of 0\.5, 0\.75"):
            api.analyse(slide, overlap=50)
    with pytest.raises(api.TPMILError, match="give `analyse` an overlap"):
        result.cells()
    write_bag(result.bag, tmp_path / "a.h5")
    outcome = tpmil("predict", tmp_path / "a.h5", "--out", tmp_path / "out", "--overlap=0.5")
    assert outcome.status == 0 and "No finer map: This slide has a feature file" in outcome.said
    with pytest.raises(api.TPMILError, match="a finer map needs its image"):
        api.analyse(features=tmp_path / "a.h5", overlap=0.5)
