"""Regions as a pathologist draws them. The exported file says what was saved."""

import json
import math
import re
from urllib.parse import urlsplit

import pytest
import shapely
from playwright.sync_api import expect

from tests.browsing import (
    address,
    downloaded,
    drag,
    go_to,
    href,
    new_page,
    pick,
    read_as,
    request,
    wait_until,
)
from tests.regions import write_geojson
from tpmil.demo.cohort import draw_cohort

PATCH = 256**2


@pytest.fixture
def opened(page, visit, tmp_path, request):
    """Slides of this test's own, since regions follow a slide's content. At 5× a patch is 64 px."""
    seed = sum(request.node.name.encode())
    list(draw_cohort(tmp_path, count=2, seed=seed, labels=["Squamous"], size=(2048, 1536)))
    visit(tmp_path / "slides", x=1024, y=768, zoom=0.25, tab="Regions")
    expect(page.locator(".spot").first).to_be_visible()
    read_as(page, "Dr Ng")
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    box = page.locator(".pane").first.bounding_box()
    left, top = box["x"] + box["width"] / 2 - 256, box["y"] + box["height"] / 2 - 192
    return lambda x, y: (left + x / 4, top + y / 4)


def exported(page):
    page.get_by_role("tab", name="Export").click()
    path = downloaded(page, "Regions (GeoJSON)")
    page.get_by_role("tab", name="Regions").click()
    return path


def saved(page):
    """The class and the shape of each region, by its number."""
    features = json.loads(exported(page).read_text())["features"]
    return {
        int(each["properties"]["metadata"]["tpmil_number"]): (
            each["properties"]["metadata"]["tpmil_class"],
            shapely.geometry.shape(each["geometry"]),
        )
        for each in features
    }


def rows(page):
    return page.locator(".region-list li b")


def expect_area(page, pixels, tolerance=0.02):
    shown = page.locator(".region-list [aria-pressed=true] > span").first
    wanted = pytest.approx(pixels / 4e6, tolerance)
    wait_until(lambda: float((shown.inner_text() or "nan").split()[0]) == wanted)


def test_regions_are_drawn_changed_and_undone_and_never_lost(browser, page, opened):
    at, new_class = opened, page.get_by_label("Class of new regions")
    page.keyboard.press("d")
    new_class.select_option(label="Squamous")
    turns = (math.tau * n / 24 for n in range(24))
    drag(page, *(at(640 + 200 * math.cos(t), 640 + 200 * math.sin(t)) for t in turns))
    expect(page.locator(".card")).to_contain_text(re.compile("Dr Ng.*Without this region"))
    expect_area(page, math.pi * 200**2, 0.04)

    # Clicked patches join one region, and a second click takes one away.
    page.keyboard.press("b")
    new_class.select_option(label="New class…")
    page.keyboard.type("<b>Stroma")
    page.keyboard.press("Enter")
    for x in 1100, 1400, 1600, 1400:
        page.mouse.click(*at(x, 1100))
    expect(rows(page)).to_have_text(["1 · Squamous", "2 · <b>Stroma"])
    page.keyboard.press("g")
    for corner in (900, 200), (1500, 200), (1200, 100), (1500, 600), (900, 600):
        page.mouse.click(*at(*corner))
        if corner == (1200, 100):
            page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(3)
    expect_area(page, 600 * 400)
    assert saved(page)[2][1].area == 2 * PATCH

    page.get_by_role("button", name="Edit outline").click()
    expect(page.get_by_role("button", name="Move corners")).to_be_visible()
    drag(page, at(1500, 600), at(1500, 1000))
    expect_area(page, 600 * 600)
    page.get_by_role("button", name="Cut").click()
    drag(page, at(1000, 300), at(1200, 300), at(1200, 500), at(1000, 500))
    expect_area(page, 600 * 600 - 200 * 200)
    page.get_by_label("Class of this region").select_option(label="Other tissue")
    page.keyboard.press("Delete")
    expect(page.locator(".toast")).to_contain_text("Region 3 was deleted.")
    page.locator(".toast").get_by_role("button", name="Undo").click()
    expect(rows(page).last).to_have_text("3 · Other tissue")
    page.keyboard.press("Control+z")
    expect(rows(page).last).to_have_text("3 · <b>Stroma")
    assert len(saved(page)[3][1].interiors) == 1

    # An outline that the app did not get outlasts a reload, and an open polygon outlasts Next.
    page.route("**/regions", lambda route: route.abort())
    page.keyboard.press("d")
    expect(new_class).to_be_visible()
    drag(page, at(300, 1000), at(700, 1000), at(700, 1300))
    expect(page.locator(".toast")).to_contain_text("kept in this tab")
    page.reload()
    page.unroute("**/regions")
    expect(rows(page)).to_have_count(4)
    expect(page.locator(".spot").first).to_be_visible()
    here = href(page)
    page.keyboard.press("g")
    expect(new_class).to_be_visible()
    for corner in (100, 1000), (300, 1400), (100, 1400):
        page.mouse.click(*at(*corner))
    page.route("**/regions", lambda route: route.abort())
    page.keyboard.press("n")
    expect(page.get_by_text("This slide has no regions")).to_be_visible()
    expect(page.locator(".toast")).to_contain_text("kept in this tab")
    with page.expect_response(lambda answer: '"add"' in (answer.request.post_data or "")):
        page.unroute("**/regions")  # It is sent again, though its slide is no longer open.

    colleague = new_page(browser)
    colleague.goto(here)
    expect(rows(colleague)).to_have_count(5)
    rows(colleague).first.click()
    expect(colleague.locator(".card .fixed-class")).to_have_text("Squamous")
    expect(colleague.get_by_role("button", name="Edit outline")).to_be_hidden()
    colleague.close()


def test_a_typed_class_has_one_colour_and_a_region_one_area_on_screen_and_in_exports(page, opened):
    page.keyboard.press("d")
    for count, name in enumerate(["Vessel", "Abscess"], 1):
        page.get_by_label("Class of new regions").select_option(label="New class…")
        page.keyboard.type(name)
        page.keyboard.press("Enter")
        drag(page, opened(300 * count, 300), opened(900, 700), opened(300 * count, 700))
        expect(page.locator(".taught-classes .dot")).to_have_count(count)

    def colours(place):
        return page.locator(f"{place} .dot").evaluate_all("d => d.map(e => e.style.background)")

    shown, areas = colours(".region-list"), page.locator(".visit > span:not(.small)")
    assert len(set(shown)) == 2 and colours(".taught-classes") == shown
    features = json.loads(exported(page).read_text())["features"]
    in_file = [each["properties"]["classification"]["color"] for each in features]
    assert [f"rgb{tuple(colour)}" for colour in in_file] == shown
    page.get_by_role("tab", name="Export").click()
    report = downloaded(page, "Case report").read_text("utf-8")
    drawn = re.findall(r'<path d="[^"]+" style="color: #(\w+)"', report)
    assert [list(bytes.fromhex(colour)) for colour in drawn] == in_file
    assert re.findall("<td>([^<]+ mm²)</td>", report) == areas.all_text_contents()


def test_ignoring_changes_the_result_as_the_card_foretold_and_leaves_the_view_alone(page, opened):
    at, tiles = opened, []
    page.get_by_role("tab", name="Evidence").click()
    page.keyboard.press("d")
    expect(page.get_by_label("Class of new regions")).to_be_visible()
    drag(page, at(256, 256), at(1280, 256), at(1280, 1280), at(256, 1280))
    foretold = page.locator(".card .fact", has_text="→")
    expect(foretold).to_have_count(3)
    without = [re.sub(r"\S+ → ", "", text).split() for text in foretold.all_inner_texts()]
    page.get_by_label("Class of this region").select_option(label="Squamous")
    page.get_by_label("Layer", exact=True).select_option(label="Map against outlines")
    expect(page.locator(".legend").first).to_contain_text("of the outlined patches")

    page.on("request", lambda sent: "/tiles/" in sent.url and tiles.append(sent.url))
    page.get_by_label("Class of this region").select_option(label="Ignore")
    expect(page.locator(".evidence")).to_contain_text("Left out by Ignore regions")
    shown = page.locator(".probabilities .share").all_inner_texts()
    assert sorted(text.split() for text in shown) == sorted(without)
    expect(page.locator(".provisional")).to_be_hidden()
    page.keyboard.press("Escape")
    page.mouse.click(*at(900, 900))  # No patch is left there to choose.
    expect(page.locator(".card header b")).to_have_text("Region 1")
    assert not tiles and float(address(page)["zoom"]) == 0.25

    page.keyboard.press("Delete")
    expect(page.locator(".evidence")).not_to_contain_text("Left out by Ignore regions")


def test_regions_come_from_files_and_from_feature_space(app, page, opened, tmp_path):
    chooser, notice = (
        page.get_by_label("File of annotations"),
        page.locator(".region-list [role=status]"),
    )
    (tmp_path / "bad.xml").write_text('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')
    chooser.set_input_files(tmp_path / "bad.xml")
    expect(notice).to_contain_text("bad.xml is refused")
    far = write_geojson(tmp_path / "far.geojson", ("Tumor", 9000, 9000, 9900, 9900))
    chooser.set_input_files(far)
    expect(notice).to_contain_text("drawn on another slide")

    drawn = ("squamous", 512, 512, 768, 768), ("Tumor", 768, 512, 999, 768), ("Fat", 0, 0, 9, 9)
    chooser.set_input_files(write_geojson(tmp_path / "a.geojson", *drawn))
    page.get_by_label("Class for Tumor").select_option(label="Small cell")
    page.get_by_label("Fat (1)").uncheck()
    page.get_by_role("button", name="Import these").click()
    expect(rows(page)).to_have_text(["1 · Squamous", "2 · Small cell"])
    with page.expect_request("**/regions/file") as upload:
        chooser.set_input_files(exported(page))
    expect(notice).to_contain_text("has all these regions already")

    path, change = urlsplit(upload.value.url).path, b'{"action": "list", "known": []}'
    assert request(app, path.removesuffix("/file"), change).status == 200
    for each in path, path.removesuffix("/file"):
        assert request(app, each, b"[").status == 422
        assert request(app, each, b"", **{"Content-Length": str(10**8)}).status == 413
        assert request(app, each, change, Origin="http://slides.example").status == 403
        assert request(app, each, change, Host="slides.example").status == 403

    go_to(page, "Feature space")
    expect(page.locator(".explorer[aria-busy=false]")).to_be_visible()
    page.locator(".traces", has_text="Squamous").locator(".legendtoggle").click()
    count = int(page.get_by_text(re.compile(r"\d+ selected")).inner_text().split()[0])
    wait_until(lambda: "selection" in address(page))
    page.get_by_role("button", name="Give a class").click()
    pick(page, "Class", "Other tissue")
    page.get_by_role("button", name="Mark the patches").click()
    expect(page.get_by_text(f"Marked {count} patches on 1 slide")).to_be_visible()
    go_to(page, "Viewer")
    page.get_by_role("tab", name="Regions").click()
    expect(rows(page)).to_have_count(3)
    name, shape = saved(page)[3]
    assert (name, shape.area) == ("negative", count * PATCH)
