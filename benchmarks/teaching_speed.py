"""How long after the click on Teach a slide of 20,000 patches has its new colours.

python -m benchmarks.teaching_speed
"""

import os
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

from benchmarks.app import report
from benchmarks.large_slides import tissue_block, write_large_bag, write_large_slide
from tests.browsing import App, address, chromium, go_to, link, new_page, use_features
from tests.regions import region
from tpmil.features.encoder import Encoder
from tpmil.files import demo_model_path
from tpmil.store.annotations import add_annotations

RUNS = 3
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def main(root, page, app):
    page.goto(f"{app.url}/slides")
    use_features(page, root / "features")
    go_to(page, "Viewer")
    expect(page.locator(".verdict")).to_be_visible()
    for title, corrects in ("A new map", "false"), ("A corrected map", "true"):
        times = []
        for _ in range(RUNS):
            # Each time there is another class, of 100 patches, whose name the new legend will have.
            number = len(list(root.glob("home/taught/*.json")))
            left, name = 256 * (55 + 11 * number), f"Class {number}"
            regions = [
                region("negative", 25_600, 15_360, 30_720, 20_480),
                region(name, left, 23_040, left + 2560, 25_600),
            ]
            add_annotations(root / "large" / "a.tiff", regions)
            view = {"tab": "Regions", "layer": "prototypes", "correct": corrects}
            page.goto(link(app, **address(page) | view))
            expect(page.locator(".legend .names")).to_be_visible()
            page.wait_for_load_state("networkidle")
            start = time.perf_counter()
            page.locator(".st-key-teach-button button").click()
            page.wait_for_function(
                "name => document.querySelector('.legend .names')?.textContent.includes(name)",
                arg=name,
            )
            page.evaluate(PAINTED)
            times.append(1000 * (time.perf_counter() - start))
        report(title, times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        root = Path(scratch)
        os.environ["TPMIL_HOME"] = str(root / "home")
        block = tissue_block(root, 0)
        corners = write_large_slide(root / "large" / "a.tiff", block, (50_000, 45_000), 20_000)
        write_large_bag(root / "features" / "a.h5", block, corners, Encoder())
        with App(root / "home", "--slides", root / "large", "--model", demo_model_path()) as app:
            main(root, new_page(browser), app)
