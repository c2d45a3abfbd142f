"""How long after the click on Teach a slide of 20,000 patches has its new colours.

python -m benchmarks.teaching_speed
"""

from playwright.sync_api import expect

from benchmarks.demo_app import demo_app, view_with_features
from benchmarks.large_slides import tissue_block, write_encoded_slide
from benchmarks.measuring import report, scratch, timed
from tests.browsing import address, link
from tests.regions import region
from tpmil.store.annotations import add_annotations

RUNS = 3
NAMED = "name => document.querySelector('.legend .names')?.textContent.includes(name)"
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def main(root, page, app):
    view_with_features(root, page, app)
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
            add_annotations(root / "slides" / "a.tiff", regions)
            view = {"tab": "Regions", "layer": "prototypes", "correct": corrects}
            page.goto(link(app, **address(page) | view))
            expect(page.locator(".legend .names")).to_be_visible()
            page.wait_for_load_state("networkidle")
            with timed(times):
                page.locator(".st-key-teach-button button").click()
                page.wait_for_function(NAMED, arg=name)
                page.evaluate(PAINTED)
        report(title, times)


if __name__ == "__main__":
    with scratch() as root:
        path, block = root / "slides" / "a.tiff", tissue_block(root, 0)
        write_encoded_slide(path, root / "features", block, (50_000, 45_000), 20_000)
        with demo_app(root) as (page, app):
            main(root, page, app)
