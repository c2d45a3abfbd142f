"""Take the README's pictures of the demo.

python -m benchmarks.screenshots
"""

import tempfile

from playwright.sync_api import expect

from tests.browsing import App, chromium, go_to, new_page
from tpmil.files import app_dir

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, App(home) as app, chromium() as browser:
        page = new_page(browser)

        def shoot(name):
            page.wait_for_timeout(2000)
            page.screenshot(path=app_dir() / "assets" / f"{name}.jpg", quality=88)

        page.goto(app.url)
        expect(page.locator(".spot").first).to_be_visible()
        expect(page.get_by_text("1 of 4")).to_be_visible()
        shoot("viewer")
        go_to(page, "Feature space")
        expect(page.locator(".js-plotly-plot")).to_be_visible()
        shoot("feature-space")
