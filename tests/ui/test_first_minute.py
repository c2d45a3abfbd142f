"""The app on an empty home, started as a user starts it."""

import os
import re
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browsing import App, address, downloaded, go_to, wait_for_umap, wait_until

# It is held back, as its first compiling holds the real one.
SLOW_UMAP = """
import pathlib, time
from tpmil.errors import TPMILError

class UMAP:
    def __init__(self, *_, **__):
        pass

    def fit_transform(self, points):
        while not pathlib.Path(__file__).with_name("gate").exists():
            if pathlib.Path(__file__).with_name("fail").exists():
                raise TPMILError("The UMAP failed.")
            time.sleep(0.1)
        return 100 + points[:, 1::-1].copy()
"""


@pytest.fixture
def fresh(browser, tmp_path):
    with App(tmp_path / "fresh") as app:
        yield app


def test_a_first_start_shows_a_demo_slide_with_its_prediction_and_its_umap(fresh, page):
    page.goto(fresh.url)
    expect(page.locator(".verdict h2")).to_have_text("Adenocarcinoma")
    expect(page.get_by_label("Layer", exact=True)).to_have_value("attention")
    expect(page.get_by_text("Synthetic slide")).to_be_visible()
    expect(page.get_by_text("Not for diagnosis")).to_have_count(1)
    expect(page.get_by_text("Deploy")).to_have_count(0)
    page.get_by_label("Layer", exact=True).select_option("prototypes")
    dots = page.locator(".legend .dot")
    in_viewer = dots.evaluate_all("dots => dots.map(dot => getComputedStyle(dot).backgroundColor)")

    go_to(page, "Feature space")
    names = ["Adenocarcinoma", "Small cell", "Squamous", "Other tissue"]
    expect(page.locator(".annotation-text")).to_have_text(names)
    diamonds = page.locator(".shapelayer path")
    assert diamonds.evaluate_all("paths => paths.map(path => path.style.fill)") == in_viewer
    dots = page.locator(".js-plotly-plot").evaluate("plot => plot.data[1].marker.colorscale")
    assert [colour for _, colour in dots] == [colour.replace(" ", "") for colour in in_viewer]


def test_no_page_waits_for_umap_and_a_selection_outlasts_the_pca(page, tmp_path, monkeypatch):
    (tmp_path / "umap.py").write_text(SLOW_UMAP)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(Path.cwd())]))
    lit = "plot => plot.data[1].selectedpoints?.length"
    with App(tmp_path / "empty") as app:
        page.goto(app.url)
        expect(page.locator(".verdict")).to_contain_text("Adenocarcinoma")
        go_to(page, "Feature space")
        expect(page.get_by_text("Provisional PCA")).to_be_visible()
        go_to(page, "Prototypes")
        expect(page.locator(".tile").first).to_be_visible()

        go_to(page, "Feature space")
        expect(page.locator(".explorer[aria-busy=false] .meanwhile")).to_be_visible()
        page.locator(".legendtoggle").first.click()
        wait_until(lambda: "selection" in address(page))
        assert "Provisional PCA" in downloaded(page, "Save figure").read_text()
        before = pd.read_csv(downloaded(page, "Table")).dropna(subset="slide_id")
        assert 0 < before.selected.sum() < len(before)

        (tmp_path / "fail").touch()
        expect(page.get_by_role("button", name="Try again")).to_be_visible()
        expect(page.locator(".meanwhile")).to_be_hidden()
        (tmp_path / "gate").touch()
        page.get_by_role("button", name="Try again").click()
        wait_for_umap(page)
        expect(page.locator(".meanwhile")).to_be_hidden()
        plot = page.locator(".js-plotly-plot")
        assert plot.evaluate(lit) == before.selected.sum()
        assert plot.evaluate("plot => plot.layout.yaxis.range[0]") > 50
        after = pd.read_csv(downloaded(page, "Table")).dropna(subset="slide_id")
        assert after[["patch", "selected"]].equals(before[["patch", "selected"]])
        assert "umap_x" not in before and (after.umap_y - before.pca_x - 100).abs().max() < 0.01
        page.reload()
        wait_for_umap(page)
        assert plot.evaluate(lit) == before.selected.sum()
        expect(page.get_by_text(re.compile("1 of [2-4]"))).to_be_visible()
    assert "Traceback" not in app.log
