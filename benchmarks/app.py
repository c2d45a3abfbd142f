"""How long the app keeps a reader waiting, measured in Chromium on freshly drawn slides.

python -m benchmarks.app
"""

import secrets
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from benchmarks.large_slides import tissue_block, write_large_bag, write_large_slide
from benchmarks.measuring import peak_memory
from tests.browsing import App, chromium, go_to, new_page, type_path
from tests.drawing import write_slide
from tpmil.features.encoder import Encoder
from tpmil.files import demo_model_path

RUNS = 3

# Each resolves with the milliseconds from an action to the frame that shows its result.
UNTIL = """async ([target, shown]) => {
  const start = performance.now();
  document.querySelector(target).click();
  const frame = () => new Promise(requestAnimationFrame);
  const holds = new Function(`return ${shown}`);
  while (!holds()) {
    if (performance.now() > start + 30000) throw new Error(`Never true: ${shown}`);
    await frame();
  }
  await frame();
  return performance.now() - start;
}"""
CHANGE = """async ([target, value]) => {
  const control = document.querySelector(target), start = performance.now();
  control.value = value;
  for (const type of ["input", "change"]) control.dispatchEvent(new Event(type));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""
TILES = """() => {
  const tiles = performance.getEntriesByType("resource").filter((r) => r.name.includes("/tiles/"));
  performance.clearResourceTimings();
  performance.setResourceTimingBufferSize(5000);
  return tiles.filter((r) => r.transferSize).map((r) => r.duration);
}"""
NEXT = ".st-key-next-slide button"


def prepare(root, seed):
    """A small slide, then three large ones with features, then three without."""
    block, encoder = tissue_block(root, seed), Encoder()
    write_slide(root / "large" / "a.tiff", block)
    for run in range(RUNS):
        name = f"b{run}"
        corners = write_large_slide(
            root / "large" / f"{name}.tiff", block, (100_000, 80_000), 50_000
        )
        write_large_bag(root / "features" / f"{name}.h5", block, corners, encoder)
        write_large_slide(root / "large" / f"c{run}.tiff", block, (64_000, 48_000 + run), 20_000)


def step(page, shown):
    """The milliseconds from choosing the next slide until `shown` holds."""
    return page.evaluate(UNTIL, [NEXT, shown])


def wander(page, rng):
    """Zoom in through the objectives, panning as a reader does. Returns each tile's wait."""
    page.evaluate(TILES)
    for key in "0123456":
        page.keyboard.press(key)
        page.wait_for_timeout(700)
        page.mouse.move(500, 400)
        page.mouse.down()
        page.mouse.move(rng.uniform(200, 800), rng.uniform(200, 600), steps=5)
        page.mouse.up()
        page.wait_for_timeout(700)
    return page.evaluate(TILES)


def report(title, milliseconds):
    middle, worst = statistics.median(milliseconds), max(milliseconds)
    print(f"{title:<56}{middle:7.0f} ms median{worst:7.0f} ms worst  (n={len(milliseconds)})")


def main(root, page, app, rng):
    page.goto(f"{app.url}/slides")
    page.locator(".st-key-choose-features button").click()
    type_path(page, root / "features")
    page.get_by_role("button", name="Use these features").click()
    expect(page.locator(".st-key-choose-features")).to_contain_text("features")
    expect(page.get_by_role("dialog")).to_have_count(0)
    go_to(page, "Viewer")
    for run in range(RUNS):
        page.locator(NEXT).first.click()
        expect(page.get_by_role("combobox", name="Slide")).to_have_value(f"b{run}")
        expect(page.locator(".verdict")).to_be_visible()

    # A new tab, so that the browser has cached none of these slides' tiles.
    page = new_page(page.context.browser)
    page.goto(app.url)
    openings = []
    for _ in range(RUNS):
        old = page.locator(".spot img").first.get_attribute("src")
        shown = f"""document.querySelector('.spot img')
            && document.querySelector('.spot img').getAttribute('src') !== '{old}'
            && document.querySelector('.pane[aria-busy=false]')"""
        page.wait_for_timeout(1000)
        openings.append(step(page, shown))
    report("An analysed slide of 50,000 patches opens", openings)
    for title, target, values in (
        ("Layer", ".toolbar select", ["prototypes", "closeness-0", "tissue", "attention"] * 3),
        ("Opacity", "[name=opacity]", range(20, 80, 5)),
        ("Threshold", "[name=threshold]", range(110, -1, -10)),
    ):
        report(f"{title} changes", [page.evaluate(CHANGE, [target, value]) for value in values])
    report("A tile arrives", wander(page, rng))

    for key in "04":  # The middle of the slide, at 10×.
        page.keyboard.press(key)
        page.wait_for_timeout(1500)
    page.get_by_role("button", name="Finer map").click()
    field = page.get_by_role("button", name="This field")
    expect(field).to_contain_text("about")
    cost, start = field.locator(":scope > :last-child").inner_text(), time.perf_counter()
    field.click()
    expect(field).to_contain_text("nothing left to do")
    report(f"A field is refined: {cost}", [1000 * (time.perf_counter() - start)])
    page.keyboard.press("Escape")

    firsts, busy = [], []
    for _ in range(RUNS):
        old = page.locator(".viewer").get_attribute("data-slide")
        shown = f"""document.querySelector('.viewer').dataset.slide !== '{old}'
            && !document.querySelector('.provisional').hidden"""
        firsts.append(step(page, shown))
        busy += wander(page, rng)
    report("The first heatmap of 20,000 patches shows", firsts)
    report("A tile arrives while an analysis runs", busy)


if __name__ == "__main__":
    seed = secrets.randbelow(10**6)
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        root = Path(scratch)
        prepare(root, seed)
        options = "--slides", root / "large", "--model", demo_model_path()
        with App(root / "home", *options) as app, peak_memory(app.process.pid) as samples:
            main(root, new_page(browser), app, np.random.default_rng(seed))
        print(f"The server and its workers held {max(samples):.2f} GB at most")
