"""The viewer's finer map and its label."""

import base64
import io
import re

import numpy as np
import pandas as pd
import tifffile
from PIL import Image, ImageColor
from playwright.sync_api import expect

import tpmil
from tests.browsing import address, downloaded, show_blocks, wait_until
from tests.drawing import draw
from tpmil.demo.cohort import draw_slide
from tpmil.render.wording import title

GREEN = 0, 255, 0


def picture_of(canvas):
    data = canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data))))


def test_a_field_is_refined_in_place_and_the_whole_slide_can_be_cancelled(
    app, page, visit, tmp_path, monkeypatch
):
    slide = tmp_path / "scans" / "drawn.tiff"
    draw_slide(slide, "Squamous", 3, size=(3072, 2304))
    view = {"x": 1536, "y": 1152, "zoom": 1, "rotation": 0, "layer": "prototypes"}
    visit(slide.parent, **view)
    expect(page.locator(".spot").first).to_be_visible()
    evidence = page.locator(".evidence").inner_text()
    show_blocks(page)
    page.get_by_label("Opacity").fill("100")
    overlay = page.locator("canvas.overlay").first
    before = picture_of(overlay)

    page.get_by_role("button", name="Finer map").click()
    field, whole = (page.get_by_role("button", name=name) for name in ("This field", "Whole slide"))
    expect(field).to_contain_text("about")
    promised = int(re.search(r"about (\d+)", field.inner_text())[1])
    field.click()
    expect(field).to_contain_text("nothing left to do")
    expect(page.locator(".refined")).to_have_text("50% overlap, in part")
    expect(whole).to_be_enabled()
    (kept,) = (app.home / "cache" / "results").glob("*.shifted.*")
    assert len(np.load(kept)["1"]) == promised < 100
    after = picture_of(overlay)
    assert (after != before).any()

    monkeypatch.setenv("TPMIL_HOME", str(app.home))
    with tpmil.open_slide(slide) as opened:
        result = tpmil.analyse(opened, overlap=0.5)
    cells, (height, width) = result.cells(), after.shape[:2]
    # Off centre, where a hotspot's number may lie.
    cells["left"] = cells.x + 40 - view["x"] + width // 2
    cells["top"] = cells.y + 40 - view["y"] + height // 2
    cells = cells[cells.left.between(0, width - 1) & cells.top.between(0, height - 1)]
    shown = [tuple(colour) for colour in after[cells.top, cells.left, :3].tolist()]
    assert shown == [ImageColor.getrgb(result.shown.colours[name]) for name in cells.prototype]
    changed = cells[cells.prototype != result.table().prototype[cells.patch].to_numpy()]
    cell = changed[changed.left.between(230, width - 320)].iloc[0]
    overlay.locator("..").hover(position={"x": int(cell.left), "y": int(cell.top)})
    expect(page.locator(".tooltip")).to_contain_text(f"{title(cell.prototype)}Mean of overlapping")

    def table_and_picture():
        page.get_by_role("tab", name="Export").click()
        return [downloaded(page, name).read_bytes() for name in ("Patch table", "Attention map")]

    finer = table_and_picture()
    assert "at 50% overlap" in downloaded(page, "Case report").read_text("utf-8")
    assert pd.read_csv(io.BytesIO(finer[0])).shape[0] == len(result.cells())
    page.get_by_role("button", name="None").click()
    wait_until(lambda: address(page).get("overlap") == "0")
    coarse = table_and_picture()
    assert pd.read_csv(io.BytesIO(coarse[0])).shape[0] == len(result.table())
    assert coarse[1] != finer[1]
    page.get_by_role("tab", name="Evidence").click()
    expect(page.locator(".refined")).to_be_hidden()
    assert np.array_equal(picture_of(overlay), before)
    page.get_by_role("button", name="75%").click()
    with app.held_at(1):
        whole.click()
        expect(page.locator(".working")).to_contain_text(re.compile(r"Refining · \d+%"))
        page.get_by_role("button", name="Cancel").click()
        expect(whole).to_be_enabled()
        expect(page.locator(".working")).to_be_hidden()
    assert page.locator(".evidence").inner_text() == evidence


def write_aperio(path, labelled):
    parts = [("scan", draw((512, 512)), 0), ("thumbnail", draw((64, 64)), 0)]
    parts += [("label", np.full((96, 96, 3), GREEN, np.uint8), 1)] * labelled
    with tifffile.TiffWriter(path) as writer:
        for name, pixels, subfiletype in parts:
            tiles = {"tile": (256, 256)} if name == "scan" else {}
            options = {"description": f"Aperio Library\n{name} |MPP = 0.5", "metadata": None}
            writer.write(pixels, subfiletype=subfiletype, compression="zlib", **options, **tiles)


def has_green(file):
    pixels = np.asarray(Image.open(io.BytesIO(file)).convert("RGB"), int)
    return (np.abs(pixels - GREEN).max(2) < 20).any()


def test_the_label_is_sent_only_on_a_click_and_is_in_no_address_or_file(app, page, visit, tmp_path):
    for name in "abc":
        write_aperio(tmp_path / f"{name}.svs", labelled=name != "c")
    frames, responses = [], []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f)))
    page.on("response", lambda response: responses.append(response))

    def pictures_sent():
        return sum(frame.count(b"/9j/") for frame in frames)  # How a JPEG starts in base64.

    def step(key, name):
        page.keyboard.press(key)
        expect(page.locator(".caption")).to_have_text(re.compile(f"^{name} · Unfamiliar"))
        expect(page.locator(".spot").first).to_be_visible()

    visit(tmp_path)
    show, label = page.get_by_role("button", name="Show label"), page.locator(".label canvas")
    expect(page.locator(".spot").first).to_be_visible()
    expect(page.locator(".verdict")).to_be_visible()
    assert pictures_sent() == 0
    responses.clear()
    show.click()
    assert np.abs(picture_of(label)[..., :3].astype(int) - GREEN).max() < 3

    page.get_by_role("tab", name="Export").click()
    files = []
    for name in "Case report", "Attention map":
        with page.expect_download() as download:
            page.get_by_role("button", name=name).click()
        files.append(download.value.path().read_bytes())
    embedded = re.findall(rb"data:image/jpeg;base64,([\w+/=]+)", files[0])
    served = [r.body() for r in responses if r.headers.get("content-type") == "image/jpeg"]
    assert embedded and not any(
        map(has_green, [files[1], *map(base64.b64decode, embedded), *served])
    )
    assert "label" not in address(page) and not any("label" in r.url for r in responses)
    expect(label).to_be_visible()

    for key, name in ("n", "b"), ("p", "a"), ("n", "b"):
        step(key, name)
        expect(show).to_be_visible()
        expect(label).to_have_count(0)
    step("n", "c")
    expect(show).to_be_hidden()
    assert pictures_sent() == 1 and "/9j/" not in app.log
