"""The app as a pathologist meets it, through its own dialogs."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browsing import address, drag, open_folder, pick, use_model, wait_until
from tests.forking import ForkedApp
from tpmil.cohort.sheets import read_sheet

NOTE = "<b>Keratin</b> *pearls* =1+1"


@pytest.fixture
def fresh(browser, tmp_path):
    """Started on an empty folder, so that it draws no demo slides."""
    (tmp_path / "empty").mkdir()
    with ForkedApp(tmp_path / "fresh", "--slides", tmp_path / "empty") as app:
        yield app


def test_a_pathologists_whole_round(fresh, page, cohort, tmp_path):
    folder = shutil.copytree(cohort / "slides", tmp_path / "today" / "rack 1").parent
    page.goto(f"{fresh.url}/slides")
    open_folder(page, folder)
    use_model(page, "Demo model")
    expect(page.locator(".worklist .pill.new")).to_have_count(3)
    page.get_by_role("button", name="Analyse all").click()
    expect(page.locator(".worklist .pill.ok")).to_have_count(3)
    expect(page.locator(".prediction")).to_have_text(["Adenocarcinoma", "Squamous", "Small cell"])

    def is_sorted(reverse):
        bars = page.locator(".worklist .confidence i")
        widths = bars.evaluate_all("bars => bars.map(bar => parseFloat(bar.style.width))")
        return widths == sorted(widths, reverse=reverse) and widths[0] != widths[-1]

    pick(page, "Sort by", "most confident")
    wait_until(lambda: is_sorted(reverse=True))
    pick(page, "Sort by", "least confident")
    wait_until(lambda: is_sorted(reverse=False))
    by_doubt = page.locator(".worklist .name").all_text_contents()
    page.locator(".worklist button").first.click()

    expect(page.locator(".spot").nth(2)).to_be_visible()
    prediction = page.locator(".verdict h2").inner_text()
    for key, heading in ("h", "Hotspot 1"), ("h", "Hotspot 2"), ("Shift+H", "Hotspot 1"):
        page.keyboard.press(key)
        expect(page.locator(".card header b")).to_have_text(heading)
    expect(page.locator(".card")).to_contain_text("Distance to each prototype")
    page.keyboard.press("Escape")

    # At 10× a screen pixel is a micron.
    page.get_by_role("button", name="10×").click()
    page.wait_for_function("new URL(location).searchParams.get('zoom') === '0.50000'")
    expect(page.locator(".power")).to_have_text("10×")
    expect(page.locator(".pane[aria-busy=false]").first).to_be_visible()
    expect(page.locator("[data-power='10']")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("m")
    drag(page, (300, 300), (540, 480))
    expect(page.get_by_label("Ruler: 300 µm")).to_be_attached()

    page.get_by_role("tab", name="Review").click()
    page.get_by_text("Disagree", exact=True).click()
    other = "Squamous" if prediction != "Squamous" else "Small cell"
    page.locator(".review").get_by_role("button", name=other).click()
    page.get_by_label("Note").fill(NOTE)
    page.get_by_label("Your name").fill("Reader")
    page.get_by_role("button", name="Save review").click()
    expect(page.locator(".reviews")).to_contain_text(f"Disagreed: {other}, not {prediction}")

    first = address(page)["slide"]
    page.locator(".power").hover(force=True)
    page.keyboard.press("n")
    expect(page.get_by_role("combobox", name="Slide")).to_have_value(by_doubt[1])
    wait_until(lambda: address(page)["slide"] != first)

    page.goto("about:blank")
    fresh.__exit__()
    shutil.rmtree(fresh.home / "cache")
    moved = folder.rename(tmp_path / "archive")
    fresh.__enter__()
    page.goto(f"{fresh.url}/slides")
    open_folder(page, moved)
    use_model(page, "Demo model")
    pick(page, "Review", "Disagreed")
    page.keyboard.press("Escape")
    expect(page.locator(".worklist .name")).to_have_text(by_doubt[:1])
    with page.expect_download() as download:
        page.get_by_role("button", name="Reviews as a label sheet").click()
    download.value.save_as(tmp_path / "reviews.csv")
    rows = read_sheet(tmp_path / "reviews.csv").rows
    assert rows[["slide_id", "label"]].to_numpy().tolist() == [[by_doubt[0], other]]

    page.locator(".worklist button").click()
    expect(page.locator(".verdict h2")).to_have_text(prediction)
    page.get_by_role("tab", name="Review").click()
    expect(page.locator(".note-text")).to_have_text(NOTE)
    page.get_by_role("tab", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name=re.compile("report", re.I)).click()
    page.set_content(download.value.path().read_text("utf-8"))
    for text in by_doubt[0], prediction, NOTE, "Reader":
        expect(page.locator("body")).to_contain_text(text)
