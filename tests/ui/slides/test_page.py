"""The worklist in a browser: its labels, its filters, and the slides that it cannot use."""

from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browsing import (
    address,
    browse_for_model,
    downloaded,
    href,
    new_page,
    pick,
    type_path,
    use_sheet,
    wait_until,
)
from tests.drawing import PINK, PURPLE, draw, write_slide
from tests.models import write_colour_model, write_features, write_model, write_plain_slide
from tests.tasks import ALL_TISSUE
from tpmil.analysis.scoring import analyse_bag
from tpmil.features.files import read_bag
from tpmil.model.calibration import Calibration
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint


@pytest.fixture
def listed(page, visit, tmp_path):
    """Three feature files under a model that calls each of them adenocarcinoma."""
    for number in 1, 2, 10:
        write_features(tmp_path / "bare" / f"S{number}.pt", 5, number)
    visit(tmp_path / "bare", "slides", write_model(tmp_path / "first.safetensors", 0))
    expect(page.locator(".worklist .name")).to_have_text(["S1", "S2", "S10"])
    expect(page.locator(".st-key-choose-model")).to_contain_text("first")
    return page


def test_labels_are_mapped_to_classes_and_the_list_downloads_as_it_is_filtered(listed, tmp_path):
    page, dialog = listed, listed.get_by_role("dialog")
    (tmp_path / "other.csv").write_text("slide_id,label\nT1,LUAD\n")
    (tmp_path / "sheet.csv").write_text("slide_id,label\nS1,LUAD\nS2,LSCC\nS10,Thymoma\nS3,LUAD\n")
    page.get_by_role("button", name="Analyse all").click()
    expect(page.locator(".prediction")).to_have_text(["Adenocarcinoma"] * 3)
    page.locator(".st-key-choose-sheet button").click()
    type_path(page, tmp_path / "other.csv")
    expect(dialog.get_by_role("alert")).to_contain_text("names none of these slides")
    type_path(page, tmp_path / "sheet.csv")
    expect(dialog).to_contain_text("It labels 3 of these 3 slides. Not in this folder: S3.")
    pick(page, "LUAD", "Adenocarcinoma")
    pick(page, "LSCC", "Squamous")
    page.get_by_role("button", name="Use this sheet").click()
    expect(page.locator(".worklist .mistaken")).to_have_text(["≠ Squamous"])

    page.get_by_text("Differs from label").click()
    expect(page.locator(".worklist .name")).to_have_text(["S2"])
    table = pd.read_csv(downloaded(page, "This list"))[["slide_id", "prediction", "label"]]
    assert table.to_numpy().tolist() == [["S2", "Adenocarcinoma", "Squamous"]]


def test_a_class_that_is_not_ruled_out_is_listed_filtered_downloaded_and_reported(listed, tmp_path):
    page, model = listed, read_checkpoint(tmp_path / "first.safetensors")
    expect(page.locator(".worklist .head")).to_contain_text("Confidence (uncalibrated)")
    expect(page.get_by_text("Another class not ruled out")).to_have_count(0)
    # A threshold for the second class that only one of the three slides reaches.
    model.network.classifier.weight.data /= 1000
    calibration = Calibration((1, 1, 1), (0, 0, 0), (1, 1, 1), (30, 30, 30), 90)
    bags = [read_bag(path) for path in (tmp_path / "bare").iterdir()]
    found = [analyse_bag(bag, replace(model, calibration=calibration)) for bag in bags]
    _, second, first = sorted(found, key=lambda analysis: analysis.probabilities[1])
    threshold = float(first.probabilities[1] + second.probabilities[1]) / 2
    calibration = replace(calibration, thresholds=(1, threshold, 1))
    write_checkpoint(replace(model, calibration=calibration), tmp_path / "calibrated.safetensors")
    browse_for_model(page, tmp_path / "calibrated.safetensors")
    expect(page.get_by_role("dialog")).to_contain_text("Calibrated on 90 held-out patients")
    page.get_by_role("button", name="Use this model").click()
    expect(page.locator(".worklist .head")).not_to_contain_text("uncalibrated")
    page.get_by_role("button", name="Analyse all").click()
    expect(page.locator(".prediction")).to_have_count(3)
    expect(page.locator(".worklist .rivals")).to_have_text([f"{model.classes[1]} not ruled out"])

    page.get_by_text("Another class not ruled out").click()
    wait_until(lambda: "undecided" in address(page))
    page.reload()
    expect(page.locator(".worklist .name")).to_have_text([first.slide_id])
    table = pd.read_csv(downloaded(page, "This list"))
    assert table.not_ruled_out.tolist() == [";".join(model.classes[:2])]
    page.locator(".worklist button").click()
    sentence = f"{model.classes[1]} is not ruled out."
    expect(page.locator(".verdict")).to_contain_text(sentence)
    page.get_by_role("tab", name="Export").click()
    assert sentence in downloaded(page, "Case report").read_text()


def test_the_address_holds_the_view_through_a_reload_back_and_another_tab(
    browser, listed, tmp_path
):
    page = listed
    (tmp_path / "sheet.csv").write_text("slide_id,label\nS1,Squamous\n")
    use_sheet(page, tmp_path / "sheet.csv")
    page.get_by_label("Search").fill("S1")
    page.keyboard.press("Enter")
    wait_until(lambda: "search" in address(page))
    pick(page, "Sort by", "status")
    wait_until(lambda: "sort" in address(page))
    assert "S1" not in href(page)

    def is_as_it_was(tab):
        expect(tab.locator(".worklist .name")).to_have_text(["S1", "S10"])
        expect(tab.get_by_role("combobox", name="Sort by")).to_have_value("Sort: status")
        expect(tab.locator(".st-key-choose-model")).to_contain_text("first")
        expect(tab.locator(".st-key-choose-sheet")).to_contain_text("sheet.csv")

    other = new_page(browser)
    other.goto(href(page))
    is_as_it_was(other)
    browse_for_model(other, write_model(tmp_path / "second.safetensors", 1))
    other.get_by_role("button", name="Use this model").click()
    expect(other.locator(".st-key-choose-model")).to_contain_text("second")
    other.close()
    page.reload()
    is_as_it_was(page)

    page.locator(".worklist button").last.click()
    expect(page.get_by_text("2 of 2")).to_be_visible()
    wait_until(lambda: {"project", "slide"} <= address(page).keys() and "/slides" not in href(page))
    page.reload()
    expect(page.get_by_text("2 of 2")).to_be_visible()
    page.go_back()
    is_as_it_was(page)


def test_the_folder_dialog_counts_and_a_new_tab_goes_on_with_the_last_slide(app, listed):
    page = listed
    page.locator(".st-key-choose-slides button").click()
    expect(page.get_by_role("dialog")).to_contain_text("holds 0 slides and 3 feature files")
    page.keyboard.press("Escape")
    page.locator(".worklist button").last.click()
    expect(page.get_by_role("combobox", name="Slide")).to_have_value("S10")
    wait_until(lambda: "project" in address(page) and "/slides" not in href(page))
    page.goto(app.url)
    expect(page.get_by_role("combobox", name="Slide")).to_have_value("S10")


def test_a_long_list_has_pages_and_is_filtered_downloaded_and_read_as_a_whole(
    page, visit, tmp_path
):
    names = page.locator(".worklist .name")
    for number in range(230):
        write_features(tmp_path / "long" / f"L{number}.pt", 1, number)
    visit(tmp_path / "long", "slides")
    expect(page.get_by_text("0 of 230 analysed")).to_be_visible()
    page.locator(".st-key-pager").get_by_role("button", name="3").click()
    expect(page.get_by_text("Slides 201 to 230 of 230")).to_be_visible()
    wait_until(lambda: address(page).get("page") == "3")
    page.reload()
    expect(names).to_have_text([f"L{number}" for number in range(200, 230)])
    assert len(pd.read_csv(downloaded(page, "This list"))) == 230

    page.get_by_label("Search").fill("L1")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Slides 1 to 100 of 111")).to_be_visible()
    page.locator(".worklist button").last.click()
    expect(page.get_by_text("100 of 111")).to_be_visible()
    page.locator(".st-key-next-slide button").first.click()
    expect(page.get_by_role("combobox", name="Slide")).to_have_value("L189")


def test_a_queue_that_another_tab_stops_says_so(app, browser, page, visit, tmp_path):
    for number in range(4):
        write_slide(tmp_path / f"{number}.tiff", draw((512, 512), blobs=ALL_TISSUE, seed=number))
    visit(tmp_path, "slides")
    with app.held_at(1):
        page.get_by_role("button", name="Analyse all").click()
        expect(page.locator(".worklist .pill.waiting").first).to_be_visible()
        other = new_page(browser)
        other.goto(href(page))
        other.get_by_role("button", name="Stop").click()
        expect(page.get_by_text("The queue was stopped, here or in another tab")).to_be_visible()
        expect(page.locator(".worklist .pill").last).to_have_text("Not analysed")
    other.close()


@pytest.fixture
def held(app):
    """First looks end, at 500 patches, and whole slides do not."""
    with app.held_at(501):
        yield


def test_first_looks_are_marked_and_never_counted_exported_or_reviewed(held, page, visit, tmp_path):
    folder = tmp_path / "large"
    for name, colour in ("a", PURPLE), ("b", PINK):
        write_plain_slide(folder / f"{name}.tiff", colour)
    write_plain_slide(folder / "small.tiff", PINK, (256, 256))
    visit(folder, "slides", write_colour_model(tmp_path / "colours.safetensors"))
    page.get_by_role("button", name="Analyse all").click()
    expect(page.locator(".worklist .prediction")).to_have_text(["Tumour"])
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("1 of 3 analysed · 0 reviewed")).to_be_visible()
    page.reload()
    looks = ["First lookNeeds the whole slide", "First lookTumour"]
    expect(page.locator(".worklist .first-look")).to_have_text(looks)
    table = pd.read_csv(downloaded(page, "This list"))
    assert table.prediction.notna().tolist() == table.p_Tumour.notna().tolist() == [0, 0, 1]

    page.locator(".worklist button").nth(1).click()
    expect(page.locator(".evidence.first-look")).to_contain_text("500 of 1,280 patches")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Continue")).to_be_visible()
    expect(page.locator(".evidence.first-look h2")).to_have_text("Tumour")
    expect(page.locator(".verdict")).to_have_count(0)
    page.get_by_role("tab", name="Review").click()
    expect(page.get_by_role("button", name="Save review")).to_be_visible()
    expect(page.get_by_role("button", name="Agree", exact=True)).to_be_hidden()
    page.get_by_role("tab", name="Export").click()
    expect(page.get_by_text("only regions can be exported")).to_be_visible()


def test_a_slide_that_fails_or_goes_says_so_in_its_row(listed, tmp_path):
    page = listed
    (tmp_path / "bare" / "S1.pt").write_text("Minutes of the meeting")
    (tmp_path / "bare" / "S2.pt").unlink()
    page.get_by_role("button", name="Analyse all").click()
    statuses = page.locator(".worklist .pill")
    expect(statuses).to_have_text(["Failed", "File missing", "Analysed"])
    expect(page.locator(".worklist .reason")).to_contain_text("S1.pt")
