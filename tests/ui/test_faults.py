"""What goes wrong in other apps of this kind, and has no home among the tests of one page."""

import json
import re
import sqlite3
from contextlib import closing
from unittest.mock import Mock

import pytest
import torch
from playwright.sync_api import expect

from tests.browsing import address, go_to, new_page, open_folder, paused, wait_until
from tests.drawing import draw, write_slide
from tpmil.errors import TPMILError
from tpmil.ui.shared import frame


def stored(app, table):
    with closing(sqlite3.connect(app.home / "reviews.sqlite")) as database:
        return database.execute(f"SELECT * FROM {table}").fetchall()


def test_a_reload_and_a_second_user_keep_one_job_and_the_view_and_no_patient_is_named(
    app, browser, page, visit, tmp_path
):
    header = "Aperio Image Library\n|AppMag = 20|MPP = 0.5|Patient = Jane Roe"
    write_slide(tmp_path / "a" / "MRN-4711.svs", draw((1024, 768), seed=31), description=header)
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    with paused(app.workers):
        visit(tmp_path / "a")
        expect(page.get_by_role("progressbar")).to_be_visible()
        expect(page.locator(".pane[aria-busy=false]")).to_be_visible()
        page.get_by_role("button", name="40×").click()
        page.wait_for_function("new URL(location).searchParams.get('zoom') === '2.0000'")
        view = address(page)
        page.reload()
        expect(page.locator(".power")).to_have_text("40×")
        other = new_page(browser)
        other.goto(f"{app.url}/slides")
        expect(other.get_by_text("0 of 1 analysed")).to_be_visible()
        assert len(stored(app, "queue WHERE task LIKE '%MRN-4711%'")) == 1
    expect(other.get_by_text("1 of 1 analysed")).to_be_visible()
    other.close()
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.locator(".spot").first).to_be_visible()
    expect(page.locator(".power")).to_have_text("40×")
    assert [address(page)[name] for name in "xy"] == [view[name] for name in "xy"]
    assert "Jane Roe" not in page.content() + app.log
    assert "MRN-4711" not in " ".join([*addresses, page.evaluate("location.href"), app.log])


def test_names_stay_text_in_the_worklist_and_its_buttons(app, page, tmp_path):
    name = "<b>*x* =1+1 :red[a] $y$"
    (tmp_path / name).mkdir()
    (tmp_path / name / f"{name}.svs").touch()
    page.goto(f"{app.url}/slides")
    open_folder(page, tmp_path)
    expect(page.locator(".worklist .name")).to_have_text([name])
    page.locator(".st-key-choose-slides button").click()
    shown = page.locator("[class*=st-key-browse-] button p").first
    assert shown.inner_text().replace("\u2060", "") == name


def test_fast_is_shared_by_the_tabs_and_the_cache_can_be_cleared(own_app, page, visit, tmp_path):
    write_slide(tmp_path / "a" / "a.tiff", draw((512, 512), seed=32))
    visit(tmp_path / "a")
    expect(page.locator(".verdict")).to_be_visible()
    go_to(page, "Slides")
    page.get_by_role("button", name="Settings").click()
    expect(page.get_by_text("Slides are analysed on the")).to_be_visible()
    for on in True, False:
        if not torch.cuda.is_available():  # There is no such switch on a GPU.
            page.get_by_text("Fast", exact=True).click()
            wait_until(lambda on=on: ("fast", json.dumps(on)) in stored(own_app, "settings"))
            page.reload()
            page.get_by_role("button", name="Settings").click()
            expect(page.get_by_label("Fast", exact=True)).to_be_checked(checked=on)
        expect(page.get_by_text("1 of 1 analysed")).to_be_visible()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"MB of [\d,.]+ GB"))
    page.get_by_role("button", name="Clear the cache").click()
    expect(page.get_by_text("0 of 1 analysed")).to_be_visible()


def test_a_clone_that_was_never_built_says_how_to_build_it(monkeypatch, tmp_path):
    shown, page = [], Mock()
    monkeypatch.setattr("streamlit.html", shown.append)
    monkeypatch.setattr("tpmil.ui.shared.markup.FOLDER", tmp_path)
    frame.run(page)
    assert "pip install -r requirements.txt" in shown[0]
    page.run.assert_not_called()


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (TPMILError("a.svs is not a slide."), "a.svs is not a slide."),
        (OSError(28, "No space left on device"), "No space left on device."),
        (KeyError("Jane Roe"), "The terminal has the details."),
    ],
)
def test_an_error_is_one_plain_sentence_and_streamlit_shows_no_traceback(monkeypatch, error, text):
    shown = []
    monkeypatch.setattr("streamlit.html", shown.append)
    assert frame.show_error(error) is True
    assert shown[0].endswith(f"{text}</div>")
    assert "Jane Roe" not in shown[0]
