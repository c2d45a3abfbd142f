"""What is saved is what was on screen, and what was typed is never lost."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browsing import address, downloaded, href, new_page, wait_until
from tests.drawing import draw, write_slide


@pytest.fixture
def opened(page, visit, tmp_path, request):
    """The first of two tiny slides, which no other test has reviewed."""
    for number, name in enumerate(["a", "b"]):
        pixels = draw((512, 512), seed=[*request.node.name.encode(), number])
        write_slide(tmp_path / "scans" / f"{name}.tiff", pixels)
    visit(tmp_path / "scans")
    expect(page.locator(".verdict")).to_be_visible()
    return page


def save_review(tab, label, count):
    tab.get_by_role("tab", name="Review").click()
    tab.locator("[data-answer=other]").click()
    tab.get_by_label("Your name").fill("Dr Müller")
    tab.get_by_label("The right class").fill(label)
    tab.get_by_role("button", name="Save review").click()  # Without Enter.
    expect(tab.locator(".reviews article")).to_have_count(count)


def test_a_download_outlasts_a_run_of_the_page_and_one_that_fails_says_so(opened):
    held = []
    opened.route("**/api/downloads/*", lambda route: held.append(route))
    opened.get_by_role("tab", name="Export").click()
    button = opened.get_by_role("button", name="Case report")
    button.click()
    expect(button).to_have_attribute("aria-busy", "true")
    save_review(opened, "Carcinoid", 1)
    with opened.expect_download() as download:
        held.pop().continue_()
    assert download.value.suggested_filename == "a-report.html"
    assert "Carcinoid" in download.value.path().read_text("utf-8")

    opened.route("**/api/downloads/*", lambda route: route.abort())
    opened.get_by_role("tab", name="Export").click()
    button.click()
    expect(opened.get_by_text("could not make this file")).to_be_visible()


def test_downloads_have_the_review_that_another_tab_saved_since(browser, opened):
    save_review(opened, "Carcinoid", 1)
    worklist, other = new_page(browser), new_page(browser)
    worklist.goto(href(opened).replace("/?", "/slides?"))
    expect(worklist.locator(".worklist")).to_contain_text("Carcinoid")
    other.goto(href(opened))
    opened.get_by_role("tab", name="Export").click()
    expect(opened.get_by_role("button", name="Case report")).to_be_visible()
    expect(opened.locator("[data-test-script-state=notRunning]")).to_be_attached()

    save_review(other, "Thymoma", 2)

    report = downloaded(opened, "Case report").read_text("utf-8")
    assert "Thymoma" in report and "Carcinoid" not in report
    sheet = downloaded(worklist, "Reviews as a label sheet").read_bytes()
    assert sheet.startswith(b"\xef\xbb\xbf")
    rows = pd.read_csv(io.BytesIO(sheet))[["slide_id", "label", "reviewer"]]
    assert rows.to_numpy().tolist() == [["a", "Thymoma", "Dr Müller"]]
    for tab in worklist, other:
        tab.close()


def test_no_class_is_preselected_and_a_note_outlasts_next_and_a_reload(opened):
    opened.get_by_role("tab", name="Review").click()
    opened.locator("[data-answer=other]").click()
    opened.get_by_label("Your name").fill("Reader")
    opened.get_by_role("button", name="Save review").click()
    expect(opened.locator(".review").get_by_role("alert")).to_contain_text("with its class")

    first, note = address(opened)["slide"], opened.get_by_label("Note")
    note.press_sequentially("Half a thought")
    opened.locator(".st-key-next-slide button").first.click()
    expect(note).to_have_value("")
    wait_until(lambda: address(opened)["slide"] != first)
    opened.go_back()
    expect(note).to_have_value("Half a thought")
    opened.reload()
    expect(note).to_have_value("Half a thought")
    expect(opened.locator(".reviews")).to_have_count(0)


def test_a_snapshot_is_the_field_on_screen_at_print_size(page, visit, cohort):
    visit(cohort / "slides")
    expect(page.locator(".spot").first).to_be_visible()
    for key in "l4.":
        page.keyboard.press(key)
    wait_until(lambda: address(page).get("rotation") == "15")
    expect(page.locator(".power")).to_have_text("10× · 15°")
    page.add_style_tag(content=".legend, .navigator, .badges {visibility: hidden}")
    pane = page.locator(".pane[aria-busy=false]").first
    saved = Image.open(downloaded(page, "Snapshot")).convert("RGB")
    screen = Image.open(io.BytesIO(pane.screenshot())).convert("RGB")

    assert saved.width >= 2400
    field = saved.crop((0, 0, saved.width, saved.width * screen.height // screen.width))
    one, other = (np.asarray(each.resize((160, 80)), float) for each in (field, screen))
    assert np.abs(one - other).mean() < 5 < np.abs(one[:, ::-1] - other).mean()
    # The scale bar is the only long run of dark pixels in the bottom left corner.
    corner = np.asarray(field.convert("L"))[-field.height // 10 :, : field.width // 4]
    on_screen = page.locator(".scale-bar").first.bounding_box()["width"]
    longest = (corner < 50).sum(1).max()
    assert longest == pytest.approx(on_screen * field.width / screen.width, rel=0.05)
