import pytest

from tests.browsing import CHROMIUM, App, chromium, new_page
from tpmil.demo.cohort import draw_cohort
from tpmil.demo.masks import SUBTYPES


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
    """Shared by the tests, so each opens the folder that it needs."""
    with App(tmp_path_factory.mktemp("home"), "--slides", cohort / "slides") as app:
        yield app
