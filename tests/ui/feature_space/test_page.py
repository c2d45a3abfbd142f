"""From a point to its tissue and back. The exported table says which patches are right."""

import numpy as np
import pandas as pd
import pytest
import torch
from playwright.sync_api import expect

from tests.browsing import (
    UMAP_SHOWN,
    address,
    downloaded,
    drag,
    go_to,
    href,
    new_page,
    pick,
    wait_for_umap,
    wait_until,
)
from tpmil.slides.slide import open_slide


@pytest.fixture
def plotted(page, visit, cohort):
    """The first slide's plot, as its exported table with each patch's place on the screen."""
    visit(cohort / "slides", "feature_space")
    return points_of(page)


def points_of(page):
    wait_for_umap(page)
    table = pd.read_csv(downloaded(page, "Table")).dropna(subset="slide_id").astype({"patch": int})
    plot = page.locator(".js-plotly-plot").first
    box = plot.locator(".nsewdrag").bounding_box()
    across, up = plot.evaluate("plot => [plot.layout.xaxis.range, plot.layout.yaxis.range]")
    table["left"] = np.interp(table.umap_x, across, [box["x"], box["x"] + box["width"]])
    table["top"] = np.interp(table.umap_y, up, [box["y"] + box["height"], box["y"]])
    return table


def on_slide(page, cohort, x, y):
    """Level-0 pixels of the first slide on the screen, where it is fitted into its pane."""
    box = page.locator(".explorer .pane").bounding_box()
    with open_slide(cohort / "slides" / "synthetic-7-00.tiff") as slide:
        width, height = slide.bounds.width, slide.bounds.height
    zoom = min(box["width"] / width, box["height"] / height)
    return (
        box["x"] + box["width"] / 2 + (x - width / 2) * zoom,
        box["y"] + box["height"] / 2 + (y - height / 2) * zoom,
    )


def around(left, top, right, bottom):
    return (left, top), (right, top), (right, bottom), (left, bottom), (left, top)


def in_gallery(page):
    return set(page.locator(".tile").evaluate_all("tiles => tiles.map(t => +t.dataset.patch)"))


def test_a_lasso_shows_its_patches_and_lights_them_on_the_slide(page, plotted, cohort):
    normal = plotted[plotted.prototype == "negative"]
    left, right = normal.left.quantile([0.1, 0.9]) + np.array([-4, 4])
    top, bottom = normal.top.quantile([0.1, 0.9]) + np.array([-4, 4])
    drag(page, *around(left, top, right, bottom))
    expect(page.locator(".tile").first).to_be_visible()

    def inside(margin):
        across = plotted.left.between(left - margin, right + margin)
        return set(plotted.patch[across & plotted.top.between(top - margin, bottom + margin)])

    chosen = in_gallery(page)
    assert len(chosen) > 10
    assert inside(-1.5) <= chosen <= inside(1.5)
    places = np.column_stack(on_slide(page, cohort, plotted.x + 128, plotted.y + 128)).tolist()
    unanalysed = on_slide(page, cohort, 3560, 2540)
    *dimmed, beyond = page.locator(".explorer .overlay").evaluate(
        """(canvas, places) => {
          const box = canvas.getBoundingClientRect(), context = canvas.getContext("2d");
          return places.map(([x, y]) => context.getImageData(x - box.x, y - box.y, 1, 1).data[3]);
        }""",
        [*places, unanalysed],
    )
    assert beyond > 0
    assert set(plotted.patch[np.array(dimmed) == 0]) == chosen

    wait_until(lambda: "selection" in address(page))
    page.reload()
    table = points_of(page)
    assert set(table.patch[table.selected.astype(bool)]) == in_gallery(page) == chosen


def test_a_pan_moves_the_points_with_the_mouse(page, plotted):
    page.get_by_role("button", name="Pan").click()
    drag(page, (300, 400), (310, 388))
    page.wait_for_function("!document.querySelector('.js-plotly-plot').style.translate")
    moved = points_of(page)[["left", "top"]] - plotted[["left", "top"]]
    assert moved.median().tolist() == pytest.approx([10, -12], abs=1)
    page.reload()
    moved = points_of(page)[["left", "top"]] - plotted[["left", "top"]]
    assert moved.median().tolist() == pytest.approx([10, -12], abs=1)


def test_another_seed_gives_another_picture_while_its_settings_stay_open(page, plotted):
    old = page.locator(".explorer").get_attribute("data-sample")
    page.get_by_role("button", name="UMAP").click()
    page.get_by_label("Seed", exact=True).fill("1")
    page.keyboard.press("Enter")
    expect(page.locator(f"{UMAP_SHOWN}:not([data-sample='{old}'])")).to_be_visible()
    page.keyboard.press("Escape")
    assert not np.allclose(points_of(page).umap_x, plotted.umap_x)


def test_a_region_on_the_slide_lights_its_points(page, plotted, cohort):
    expect(page.locator(".explorer .pane[aria-busy=false]")).to_be_visible()
    drag(page, *around(*on_slide(page, cohort, 1024, 768), *on_slide(page, cohort, 2304, 1536)))
    wanted = set(plotted.patch[plotted.x.between(1024, 2048) & plotted.y.between(768, 1280)])
    expect(page.locator(".tile")).to_have_count(len(wanted))
    lit = page.locator(".js-plotly-plot").evaluate(
        "plot => plot.data[1].selectedpoints.map(i => plot.data[1].customdata[i])"
    )
    assert len(wanted) == 15
    assert set(lit) == in_gallery(page) == wanted


def test_hover_shows_a_patch_and_a_click_opens_it_and_finds_its_like(page, plotted):
    gaps = np.hypot(*(plotted[[a]].to_numpy() - plotted[a].to_numpy() for a in ("left", "top")))
    point = plotted.iloc[np.sort(gaps)[:, 1].argmax()]
    page.mouse.move(point.left, point.top, steps=3)
    picture = f"/patches/{point.patch}.jpg"
    expect(page.locator(f".tooltip img[src$='{picture}']")).to_be_visible()
    page.mouse.click(point.left, point.top)
    expect(page.locator(f".card img[src$='{picture}']")).to_be_visible()
    page.wait_for_function(
        f"location.search.includes('x={point.x + 128:.0f}&y={point.y + 128:.0f}&')"
    )

    page.get_by_role("button", name="Find similar").click()
    matches = page.locator(".st-key-similar-here .tile")
    expect(matches).to_have_count(10)
    best = int(matches.first.get_attribute("data-patch"))
    assert best != point.patch
    assert plotted.set_index("patch").prototype[best] == point.prototype
    matches.first.locator(".face").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator(f".card img[src$='/patches/{best}.jpg']")).to_be_visible()


def test_pictures_replace_the_dots_and_the_figure_is_saved_as_vectors(page, plotted):
    svg = downloaded(page, "Save figure").read_text("utf-8")
    assert svg.count('class="point"') > len(plotted) + 600
    assert "Other tissue" in svg
    assert "<image" not in svg
    page.get_by_role("button", name="Pictures").click()
    expect(page.locator(".imagelayer image").nth(2)).to_be_visible()
    svg = downloaded(page, "Save figure").read_text("utf-8")
    assert svg.count("<image") == page.locator(".imagelayer image").count()
    assert svg.count('class="point"') < 10
    page.get_by_role("button", name="Dots").click()
    expect(page.locator(".imagelayer image")).to_have_count(0)


def test_a_click_on_a_pictures_corner_opens_that_picture(page, plotted):
    page.get_by_role("button", name="Pictures").click()
    picture = page.locator(".imagelayer image").nth(2)
    box = picture.bounding_box()
    source = page.locator(".js-plotly-plot").evaluate("plot => plot.layout.images[2].source")
    page.mouse.move(box["x"] + 5, box["y"] + 5, steps=3)
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    expect(page.locator(f".card img[src$='/{source.rpartition('/')[2]}']")).to_be_visible()


def test_the_prototypes_page_shows_each_ones_patches_from_the_right_slides(page, visit, cohort):
    visit(cohort / "slides")
    for subtype in "Adenocarcinoma", "Squamous", "Small cell":
        expect(page.locator(".verdict h2")).to_have_text(subtype)
        expect(page.locator(".spot").first).to_be_visible()
        page.keyboard.press("n")
    go_to(page, "Prototypes")

    def sources(index):
        tiles = page.locator(f".st-key-nearest-{index} .tile")
        expect(tiles.first).to_be_visible()
        return tiles.evaluate_all("tiles => tiles.map(tile => tile.dataset.slide.slice(-2))")

    assert [sources(index)[0] for index in range(3)] == ["00", "02", "01"]
    assert set(sources(3)) == {"00", "01", "02"}
    expect(page.locator(".distances td.right")).to_have_count(12)
    expect(page.locator(".js-plotly-plot")).to_have_count(2)


def test_feature_files_of_one_patch_or_five_in_two_tabs_and_by_site(browser, page, visit, tmp_path):
    folder, rng, rows = tmp_path / "bare", torch.Generator().manual_seed(0), ["slide_id,label,site"]
    folder.mkdir()
    for n, count in enumerate([1, 5, 40, 40, 40, 40]):
        torch.save(torch.rand(count, 1024, generator=rng) + 2 * (n % 2), folder / f"s{n}.pt")
        rows.append(f"s{n},{'AB'[n // 4]},{['North', '<b>South'][n % 2]}")
    (tmp_path / "sheet.csv").write_text("\n".join(rows))
    visit(folder, "feature_space", sheet=tmp_path / "sheet.csv")

    other = new_page(browser)
    other.goto(href(page))
    expect(other.get_by_role("combobox", name="Slide")).to_have_value("s0")
    pick(page, "Slide", "s1")
    expect(page.get_by_text("All 5 patches of this slide")).to_be_visible()
    assert len(points_of(other)) == 1
    other.close()

    page.get_by_text("All slides").click()
    expect(page.get_by_text("All 166 patches of 6 of 6 slides")).to_be_visible()
    pick(page, "Colour by", "site")
    pick(page, "Show beside", "encoder")
    expect(page.locator(".scatter header .small")).to_contain_text(["same site: 100%"] * 2)
    wait_until(lambda: "beside" in address(page))
    page.reload()
    expect(page.locator(".legendtext").first).to_have_text("<b>South")
    page.locator(".legendtoggle").first.click()
    wait_until(lambda: "selection" in address(page))
    table = points_of(page)
    assert (table.selected == (table.site == "<b>South")).all()
    assert set(table.label) == {"A", "B"} and table.beside_umap_x.notna().all()
