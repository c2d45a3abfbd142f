import os
import shutil
from dataclasses import asdict
from unittest.mock import patch
from urllib.parse import urlencode

import pytest

from tests.browsing import CHROMIUM, VIEWPORT, address, chromium, new_page, wait_until
from tests.forking import ForkedApp
from tests.models import write_features
from tpmil.demo.cohort import draw_cohort
from tpmil.demo.masks import SUBTYPES
from tpmil.files import demo_model_path
from tpmil.ui.state.allowlist import PathAllowlist
from tpmil.ui.state.history import History
from tpmil.ui.state.library import Library
from tpmil.ui.state.project import Project

# Chromium without its own windows and toolbars, which are nearly half the work of a new tab.
BROWSER = shutil.which("chromium-headless-shell") or CHROMIUM
# No page lives long enough for optimising its scripts to pay.
FLAGS = "--disable-gpu", "--js-flags=--max-opt=1"


@pytest.fixture(scope="package")
def browser():
    if not BROWSER:
        pytest.skip("Chromium is not on the PATH, so the app cannot be tried in a browser")
    with chromium(BROWSER, FLAGS) as browser:
        yield browser


def uses_shared_app(request):
    names = request.fixturenames
    return ("app" in names or "visit" in names) and "own_app" not in names


def fail_on_faults(page):
    """Yield the tab. Meanwhile no script may fail, and no request may leave the machine."""

    def on_error(error):
        faults.append(error)

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:", "data:")):
            faults.append(request.url)

    faults = []
    page.on("pageerror", on_error)
    page.on("request", on_request)
    yield page
    page.remove_listener("pageerror", on_error)
    page.remove_listener("request", on_request)
    assert not faults


@pytest.fixture(scope="package")
def used_tabs():
    """A tab that has compiled the app's scripts loads a page in half the time of a new one."""
    return []


@pytest.fixture
def page(browser, used_tabs, request):
    """A tab without cookies, drafts or history. A test that changes it further must close it."""
    if not uses_shared_app(request):
        with new_page(browser) as page:
            yield from fail_on_faults(page)
        return
    app = request.getfixturevalue("app")
    page = used_tabs.pop() if used_tabs else new_page(browser)
    yield from fail_on_faults(page)
    if not page.is_closed():
        page.unroute_all()
        page.goto(f"{app.url}/_stcore/health")
        page.evaluate("sessionStorage.clear(), localStorage.clear()")
        page.context.clear_cookies()
        page.context.new_cdp_session(page).send("Page.resetNavigationHistory")
        page.set_viewport_size(VIEWPORT)
        used_tabs.append(page)


@pytest.fixture(scope="package")
def cohort(tmp_path_factory):
    """One small demo slide of each subtype."""
    folder = tmp_path_factory.mktemp("cohort")
    list(draw_cohort(folder, count=3, seed=7, labels=SUBTYPES, size=(3584, 2560)))
    return folder


def plain_app(folder):
    """It has a folder to open, so it draws no demo slides. The demo model goes along to others."""
    slides = write_features(folder / "first folder" / "first.pt", 1).parent
    return ForkedApp(folder / "app", "--slides", slides, "--model", demo_model_path())


@pytest.fixture(scope="package")
def app(browser, tmp_path_factory):
    """Shared by the tests, so each opens the folder that it needs."""
    with plain_app(tmp_path_factory.mktemp("shared")) as app:
        yield app


@pytest.fixture
def own_app(browser, tmp_path_factory):
    """For a test that clears the cache, or leaves something that the next must not find."""
    with plain_app(tmp_path_factory.mktemp("own")) as app:
        yield app


@pytest.fixture
def visit(page, request):
    """Open a folder as if it had been chosen in the dialogs, under the demo model or another.

    The tab goes to the page at `path`, by default the Viewer with the folder's first slide.
    """
    app = request.getfixturevalue("app" if uses_shared_app(request) else "own_app")

    def visit(folder, path="", model=None, sheet=None, **view):
        project = Project(folder, model or demo_model_path(), sheet)
        with patch.dict(os.environ, TPMIL_HOME=str(app.home)):
            history = History(Library(PathAllowlist()))
            history.remember(project)
            history.last_slide = ""
            view["project"] = history.key_for(asdict(project))
        page.goto(f"{app.url}/{path}?{urlencode(view)}")
        if path == "":
            wait_until(lambda: "slide" in address(page))

    return visit
