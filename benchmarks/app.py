"""How long the app keeps a reader waiting, measured in Chromium on freshly drawn slides.

python -m benchmarks.app
"""

import secrets

import numpy as np
from playwright.sync_api import expect

from benchmarks.demo_app import NEXT, demo_app, view_with_features
from benchmarks.large_slides import tissue_block, write_encoded_slide, write_large_slide
from benchmarks.measuring import peak_memory, report, scratch, timed
from tests.browsing import href, new_page
from tests.drawing import write_slide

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


def prepare(root, seed):
    """A small slide, then three large ones with features, then three without."""
    block = tissue_block(root, seed)
    write_slide(root / "slides" / "a.tiff", block)
    for run in range(RUNS):
        path = root / "slides" / f"b{run}.tiff"
        write_encoded_slide(path, root / "features", block, (100_000, 80_000), 50_000)
        write_large_slide(root / "slides" / f"c{run}.tiff", block, (64_000, 48_000 + run), 20_000)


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


def main(root, page, app, rng):
    view_with_features(root, page, app)
    first_slide = href(page)  # Without it, a new tab would open the slide that was seen last.
    for run in range(RUNS):
        page.locator(NEXT).first.click()
        expect(page.get_by_role("combobox", name="Slide")).to_have_value(f"b{run}")
        expect(page.locator(".verdict")).to_be_visible()

    # A new tab, so that the browser has cached none of these slides' tiles.
    page = new_page(page.context.browser)
    page.goto(first_slide)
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
    cost = field.locator(":scope > :last-child").inner_text()
    with timed(refined := []):
        field.click()
        expect(field).to_contain_text("nothing left to do")
    report(f"A field is refined: {cost}", refined)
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
    with scratch() as root:
        prepare(root, seed := secrets.randbelow(10**6))
        with demo_app(root) as (page, app), peak_memory(app.process.pid) as samples:
            main(root, page, app, np.random.default_rng(seed))
    print(f"The server and its workers held {max(samples):.2f} GB at most")
