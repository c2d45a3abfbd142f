"""An app that listens on every address, as its visitors meet it."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browsing import (
    UPGRADE,
    browse_for_model,
    new_page,
    pick,
    request,
    type_path,
    wait_until,
)
from tests.drawing import write_slide
from tests.forking import ForkedApp
from tpmil.files import demo_model_path
from tpmil.store.settings import Settings


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("sharing")
    for name in "shared/rack/open", "private/secret":
        write_slide(root / f"{name}.tiff", mpp=None)  # Without a scale, nothing is analysed.
    for name in "private", "models":
        (root / name).mkdir(exist_ok=True)
        shutil.copy(demo_model_path(), root / name / "lung.safetensors")
    (root / "private" / "labels.csv").write_text("slide_id,label\nopen,A\n")
    (root / "shared" / "link").symlink_to(root / "private")
    return root


@pytest.fixture(scope="module")
def shared(browser, root):
    options = "--slides", root / "shared", "--model", root / "models" / "lung.safetensors"
    with ForkedApp(root / "home", "--host", "0.0.0.0", *options) as app:
        wait_until(lambda: "Whoever has the link" in app.log)  # The end of the greeting.
        app.token = re.search(rf"http://localhost:{app.port}/\?token=(\S+)", app.log)[1]
        yield app
        app.kill()


def test_pages_tiles_and_the_websocket_all_need_the_token(shared, page):
    page.goto(shared.url)
    expect(page.get_by_role("heading")).to_have_text("This app needs its link")
    with page.expect_response("**/tiles/**") as tile:
        page.goto(f"{shared.url}/?token={shared.token}")
    expect(page.get_by_role("combobox", name="Slide")).to_have_value("open")
    assert shared.token not in page.evaluate("location.href + document.cookie")

    cookie = {"Cookie": f"tpmil-{shared.port}={shared.token}"}
    for path, headers, status in [
        ("/slides", {}, 200),
        (urlsplit(tile.value.url).path, {}, 200),
        ("/_stcore/stream", UPGRADE, 101),
    ]:
        assert request(shared, path, **headers).status == 403
        assert request(shared, path, **headers, **cookie).status == status
        assert request(shared, path, **headers, **cookie, Origin="http://localhost:1").status == 403


def test_a_visitor_can_choose_nothing_outside_the_shared_folders(shared, page, root):
    page.goto(f"{shared.url}/slides?token={shared.token}")
    expect(page.locator(".worklist .name")).to_have_text(["open"])
    expect(page.get_by_role("alert")).to_contain_text("shared folders are left out: 1.")
    dialog, listed = page.get_by_role("dialog"), page.locator("[class*=st-key-browse-] button p")
    page.get_by_role("button", name="Settings").click()
    expect(dialog).to_contain_text("Slides are analysed on the")
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    expect(dialog).not_to_contain_text("cache")
    dialog.get_by_role("button", name="Close").click()
    expect(dialog).to_have_count(0)

    def refused(button):
        expect(dialog.get_by_role("alert")).to_contain_text("opens only the folders")
        expect(dialog.get_by_role("button", name=button, disabled=False)).to_have_count(0)
        assert not re.search("secret|labels.csv", dialog.inner_text())
        dialog.get_by_role("button", name="Close").click()
        expect(dialog).to_have_count(0)

    page.locator(".st-key-choose-slides button").click()
    expect(listed).to_have_text(["rack"])
    dialog.get_by_role("button", name="Up").click()
    expect(listed).to_have_text(["shared"])
    type_path(page, root / "shared" / ".." / "private")
    refused("Open this folder")
    page.locator(".st-key-choose-sheet button").click()
    type_path(page, root / "shared" / "link" / "labels.csv")
    refused("Use this sheet")
    page.locator(".st-key-choose-features button").click()
    type_path(page, "~no-such-user")
    refused("Use these features")
    browse_for_model(page, root / "private" / "lung.safetensors")
    refused("Use this model")
    page.goto(f"{shared.url}/evaluation")
    page.get_by_role("button", name="Add results").click()
    type_path(page, root)
    refused("Add what is in this folder")


def test_one_visitors_choice_reaches_neither_another_nor_the_next(browser, shared, page):
    other, link = new_page(browser), f"{shared.url}/slides?token={shared.token}"

    def has_the_shared_cohort(tab):
        expect(tab.locator(".worklist .name")).to_have_text(["open"])
        expect(tab.locator(".st-key-choose-model")).to_contain_text("lung")

    for tab in page, other:
        tab.goto(link)
        has_the_shared_cohort(tab)
    other.locator(".st-key-choose-model button").click()
    pick(other, "Model", "Demo model")
    other.get_by_role("button", name="Use this model").click()
    expect(other.locator(".st-key-choose-model")).to_contain_text("Demo model")

    for tab in page, other:
        tab.reload()
    has_the_shared_cohort(page)
    expect(other.locator(".st-key-choose-model")).to_contain_text("Demo model")
    other.goto(link)
    has_the_shared_cohort(other)
    other.close()


def test_a_visitor_is_told_that_training_is_not_allowed(shared, page):
    page.goto(f"{shared.url}/train?token={shared.token}")
    expect(page.locator(".empty")).to_contain_text("its owner has not allowed visitors to train")
    expect(page.get_by_role("button", name="Choose a sheet")).to_have_count(0)


def test_an_old_link_of_the_owners_names_no_private_file(shared, page, root, monkeypatch):
    monkeypatch.setenv("TPMIL_HOME", str(shared.home))
    Settings().set("address-old", {"slides": root / "private", "model": demo_model_path()})
    page.goto(f"{shared.url}/slides?token={shared.token}&project=old")
    expect(page.get_by_role("alert").first).to_contain_text("has not been opened here")
    expect(page.locator(".st-key-choose-slides")).to_contain_text("shared")


def test_a_link_that_expires_in_an_open_tab_says_so(shared, page):
    page.goto(f"{shared.url}/slides?token={shared.token}")
    expect(page.locator(".worklist .name")).to_have_text(["open"])
    shared.kill()
    shared.process.wait()
    shared.__enter__()
    expect(page.get_by_role("heading")).to_have_text("This app needs its link")
