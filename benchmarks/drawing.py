"""How long drawing keeps a reader waiting, on a slide of 50,000 patches that has 500 regions.

python -m benchmarks.drawing
"""

import json

import numpy as np
import shapely

from benchmarks.demo_app import demo_app, view_with_features
from benchmarks.large_slides import tissue_block, write_encoded_slide
from benchmarks.measuring import report, scratch, timed
from tests.browsing import drag, read_as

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
    path = root / "slides" / "a.tiff"
    corners = write_encoded_slide(path, root / "features", block, (100_000, 80_000), 50_000)
    turns, features = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False), []
    for number, centre in enumerate(rng.choice(corners, REGIONS, replace=False)):
        radii = rng.uniform(300, 1500) * (1 + 0.2 * np.sin(5 * turns))
        ring = centre + (radii * [np.cos(turns), np.sin(turns)]).T
        properties = {"classification": {"name": ("Squamous", "Other tissue")[number % 2]}}
        geometry = shapely.Polygon(ring).__geo_interface__
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    (root / "a.geojson").write_text(json.dumps(features))


def main(root, page, app):
    view_with_features(root, page, app)
    read_as(page, "A reader")
    page.get_by_role("tab", name="Regions").click()
    chooser, rows = page.get_by_label("File of annotations"), page.locator(".region-list li")
    with timed(imported := []):
        chooser.set_input_files(root / "a.geojson")
        rows.last.wait_for(state="attached")
    report("The regions are imported", imported)
    report("The whole slide is redrawn", page.evaluate(FRAMES))
    menu = page.get_by_label("Layer", exact=True)
    with timed(compared := []):
        menu.select_option("comparison")
        page.get_by_text("They agree on").wait_for(state="attached")
    report("The map is compared", compared)
    menu.select_option("attention")

    page.get_by_role("tab", name="Evidence").click()
    page.keyboard.press("g")
    drawn, ignored, said = [], [], ""
    for run in range(RUNS):
        left = 380 + 70 * run
        for corner in (left, 330), (left + 60, 330), (left + 30, 420):
            drag(page, corner)
        card = page.locator(".card", has_text=f"Region {REGIONS + run + 1}").get_by_text("→").first
        with timed(drawn):
            page.keyboard.press("Enter")
            card.wait_for(state="attached")
        note = page.locator(".evidence .notice", has_text="Ignore", has_not_text=said or None)
        with timed(ignored):
            page.get_by_label("Class of this region").select_option(label="Ignore")
            note.wait_for(state="attached")
        said = note.inner_text()
    report("A polygon is saved, and its card is complete", drawn)
    report("It is ignored, and the new verdict shows", ignored)


if __name__ == "__main__":
    with scratch() as root:
        prepare(root)
        with demo_app(root) as (page, app):
            main(root, page, app)
