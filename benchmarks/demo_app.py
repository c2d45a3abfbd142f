"""The app under the demo model, on slides that a benchmark has written."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.browsing import App, chromium, go_to, new_page, use_features
from tpmil.files import demo_model_path

NEXT = ".st-key-next-slide button"


@contextmanager
def demo_app(root, **options):
    """Yields a blank tab, and the app on `root / "slides"`."""
    arguments = "--slides", root / "slides", "--model", demo_model_path()
    with chromium() as browser, App(root / "home", *arguments, **options) as app:
        yield new_page(browser), app


def view_with_features(root, page, app):
    """Choose `root / "features"`, and wait for the first slide's result."""
    page.goto(f"{app.url}/slides")
    use_features(page, root / "features")
    go_to(page, "Viewer")
    expect(page.locator(".verdict")).to_be_visible()
