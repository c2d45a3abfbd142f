"""Take the README's pictures of the demo.

python -m benchmarks.screenshots
"""

import tempfile

from playwright.sync_api import expect

from tests.browsing import App, chromium, drag, go_to, new_page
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
        expect(page.locator(".explorer[aria-busy=false]")).to_be_visible()
        box = page.locator(".shapelayer path").first.bounding_box()
        x, y = box["x"], box["y"]
        drag(page, (x - 50, y - 40), (x + 70, y - 40), (x + 70, y + 60), (x - 50, y + 60))
        page.mouse.move(700, 20)
        shoot("feature-space")
