"""The screen's pixels against what OpenSlide and `tpmil predict` say should be there."""

import io

import cv2
import numpy as np
import openslide
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect

from tests.browsing import show_blocks
from tpmil.cli.main import main
from tpmil.demo.cohort import draw_slide
from tpmil.files import demo_model_path
from tpmil.model.run import load_model
from tpmil.render.colours import class_colours
from tpmil.tables import read_table


@pytest.fixture(params=["20×", "40×", "CMU-1-Small-Region.svs"])
def slide(request, tmp_path):
    folder = tmp_path / "scans"
    folder.mkdir()
    if request.param.endswith(".svs"):
        path = folder / request.param
        path.symlink_to(request.getfixturevalue("real_data") / "slides" / request.param)
        return path
    mpp = {"20×": 0.5, "40×": 0.25}[request.param]
    draw_slide(folder / "drawn.tiff", "Squamous", 3, size=(2600, 1900), mpp=mpp)
    return folder / "drawn.tiff"


def screenshot(page):
    return np.asarray(Image.open(io.BytesIO(page.locator(".pane").first.screenshot())))[..., :3]


def on_screen(picture, step, view, size, **options):
    """A picture of the slide, at `step` level-0 pixels to each of its own, as a view shows it."""
    centre = (view["x"] / step - 0.5, view["y"] / step - 0.5)
    matrix = cv2.getRotationMatrix2D(centre, -view["rotation"], view["zoom"] * step)
    matrix[:, 2] += np.array(size) / 2 - 0.5 - centre
    return cv2.warpAffine(picture, matrix, size, **options)


def test_the_map_lies_on_its_tissue_at_every_zoom_and_angle(
    app, page, visit, slide, tmp_path, monkeypatch
):
    monkeypatch.setenv("TPMIL_HOME", str(app.home))  # So that the slide is encoded once.
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(slide), "--out", str(tmp_path / "out")])
    patches = read_table(tmp_path / "out" / slide.stem / "patches.csv")
    side, colours = patches["size"][0], class_colours(load_model(demo_model_path()).model.classes)
    with openslide.open_slide(slide) as file:
        tissue = np.asarray(file.read_region((0, 0), 0, file.dimensions).convert("L"), np.float32)
    expected = np.zeros((*(np.array(tissue.shape) // side + 2), 4), np.uint8)
    for x, y, name in zip(patches.x, patches.y, patches.prototype, strict=True):
        expected[y // side, x // side] = ImageColor.getcolor(colours[name], "RGBA")
    expected = expected.repeat(side, 0).repeat(side, 1)

    # A corner of the map, so that every view holds both map and no map.
    corner = patches.loc[patches.y == patches.y.min(), ["x", "y"]].iloc[0] + side // 4
    for patch_pixels, rotation in (32, 0), (130, 30), (256, 270), (600, 135):
        view = {"x": corner.x, "y": corner.y, "zoom": patch_pixels / side, "rotation": rotation}
        visit(slide.parent, layer="prototypes", **view)
        expect(page.locator(".spot").first).to_be_visible()
        page.add_style_tag(content=".legend, .navigator, .badges, .scale-bar {visibility: hidden}")
        show_blocks(page)
        page.get_by_label("Opacity").fill("100")
        page.wait_for_load_state("networkidle")
        mapped = screenshot(page)
        page.keyboard.press("o")
        bare, size = screenshot(page), mapped.shape[1::-1]

        step = max(1, int(1 / view["zoom"]))
        whole = tissue[: len(tissue) // step * step, : tissue.shape[1] // step * step]
        small = cv2.resize(whole, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        want = on_screen(small, step, view, size, borderValue=243)
        grey = cv2.cvtColor(bare, cv2.COLOR_RGB2GRAY).astype(np.float32)
        shift, strength = cv2.phaseCorrelate(want, grey)
        assert strength > 0.2 and np.hypot(*shift) < 2, (view, shift, strength)

        want = on_screen(expected, 1, view, size, flags=cv2.INTER_NEAREST)
        want = np.where(want[..., 3:] > 0, want[..., :3], bare)
        # Edges may be a pixel off. Beyond that, only the dark numbers of the hotspots may differ.
        wrong = (np.abs(mapped.astype(int) - want).max(2) > 3).astype(np.uint8)
        numbers = cv2.dilate(np.all(mapped == (27, 39, 51), 2).astype(np.uint8), np.ones((13, 13)))
        assert not cv2.erode(wrong & ~numbers & 1, np.ones((3, 3))).any(), view
        assert (mapped != bare).any(2).mean() > 0.02
