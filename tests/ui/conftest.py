import sys

import pytest
from playwright.sync_api import expect

from tests.browsing import (
    CHROMIUM,
    App,
    address,
    chromium,
    new_page,
    open_folder,
    use_model,
    wait_until,
)
from tpmil.demo.cohort import draw_cohort
from tpmil.demo.masks import SUBTYPES
from tpmil.files import demo_model_path

# Tests pause and measure the workers, which must not end because the test before was a slow one.
LASTING_WORKERS = (
    *(sys.executable, "-c"),
    "from tpmil.jobs import queue; queue.IDLE_SECONDS = 10**5; "
    "from tpmil.cli.main import main; main()",
)


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH, so the app cannot be tried in a browser")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab, in which no script may fail and no request may leave the machine."""
    page, faults = new_page(browser), []
    local = "http://127.0.0.1:", "blob:", "data:"
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="package")
def cohort(tmp_path_factory):
    """One small demo slide of each subtype."""
    folder = tmp_path_factory.mktemp("cohort")
    list(draw_cohort(folder, count=3, seed=7, labels=SUBTYPES, size=(3584, 2560)))
    return folder


@pytest.fixture(scope="package")
def app(browser, cohort, tmp_path_factory):
    """Shared by the tests, so each opens the folder that it needs. The demo model goes along."""
    options = "--slides", cohort / "slides", "--model", demo_model_path()
    with App(tmp_path_factory.mktemp("home"), *options, program=LASTING_WORKERS) as app:
        yield app


@pytest.fixture
def visit(app, page):
    """Open a folder's first slide under the demo model, whatever the test before left open."""

    def visit(folder):
        page.goto(f"{app.url}/slides")
        use_model(page, "Demo model")
        open_folder(page, folder)
        expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
        # Not by the viewer's link, which would go on with the slide that was open last.
        page.locator(".worklist button").first.click()
        wait_until(lambda: "slide" in address(page))

    return visit
