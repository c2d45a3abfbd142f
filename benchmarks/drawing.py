"""How long drawing keeps a reader waiting, on a slide of 50,000 patches that has 500 regions.

python -m benchmarks.drawing
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely
from playwright.sync_api import expect

from benchmarks.app import report
from benchmarks.large_slides import tissue_block, write_large_bag, write_large_slide
from tests.browsing import App, chromium, drag, go_to, new_page, read_as, use_features
from tpmil.features.encoder import Encoder
from tpmil.files import demo_model_path

REGIONS, CORNERS, RUNS = 500, 200, 3
FRAMES = """async () => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const [control, times] = [document.querySelector("[name=opacity]"), []];
  for (let value = 40; value < 60; value++) {
    await frame();
    const start = performance.now();
    Object.assign(control, { value }).dispatchEvent(new Event("input"));
    await frame();
    times.push(performance.now() - start);
  }
  return times;
}"""


def prepare(root):
    block, rng = tissue_block(root, 0), np.random.default_rng(0)
    corners = write_large_slide(root / "large" / "a.tiff", block, (100_000, 80_000), 50_000)
    write_large_bag(root / "features" / "a.h5", block, corners, Encoder())
    turns, features = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False), []
    for number, centre in enumerate(rng.choice(corners, REGIONS, replace=False)):
        radii = rng.uniform(300, 1500) * (1 + 0.2 * np.sin(5 * turns))
        ring = centre + (radii * [np.cos(turns), np.sin(turns)]).T
        properties = {"classification": {"name": ("Squamous", "Other tissue")[number % 2]}}
        geometry = shapely.Polygon(ring).__geo_interface__
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    (root / "a.geojson").write_text(json.dumps(features))


def timed(action, shown):
    start = time.perf_counter()
    action()
    shown.wait_for(state="attached")
    return 1000 * (time.perf_counter() - start)


def main(root, page, app):
    page.goto(f"{app.url}/slides")
    use_features(page, root / "features")
    read_as(page, "A reader")
    go_to(page, "Viewer")
    expect(page.locator(".verdict")).to_be_visible()
    page.get_by_role("tab", name="Regions").click()
    chooser, rows = page.get_by_label("File of annotations"), page.locator(".region-list li")
    imported = timed(lambda: chooser.set_input_files(root / "a.geojson"), rows.last)
    report("The regions are imported", [imported])
    report("The whole slide is redrawn", page.evaluate(FRAMES))
    menu, agreed = page.get_by_label("Layer", exact=True), page.get_by_text("They agree on")
    report("The map is compared", [timed(lambda: menu.select_option("comparison"), agreed)])
    menu.select_option("attention")

    page.get_by_role("tab", name="Evidence").click()
    page.keyboard.press("g")
    drawn, ignored, said = [], [], ""
    for run in range(RUNS):
        left = 380 + 70 * run
        for corner in (left, 330), (left + 60, 330), (left + 30, 420):
            drag(page, corner)
        card = page.locator(".card", has_text=f"Region {REGIONS + run + 1}").get_by_text("→").first
        drawn.append(timed(lambda: page.keyboard.press("Enter"), card))
        picker = page.get_by_label("Class of this region")
        note = page.locator(".evidence .notice", has_text="Ignore", has_not_text=said or None)
        ignored.append(timed(lambda own=picker: own.select_option(label="Ignore"), note))
        said = note.inner_text()
    report("A polygon is saved, and its card is complete", drawn)
    report("It is ignored, and the new verdict shows", ignored)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        prepare(root := Path(scratch))
        with App(root / "home", "--slides", root / "large", "--model", demo_model_path()) as app:
            main(root, new_page(browser), app)
