"""Take the pictures of the README and the docs, by following the tutorial on synthetic slides.

    python -m benchmarks.screenshots

The slides, their features and the model stay in build/screenshots, so a second run only takes the
pictures. Delete that folder to start afresh.
"""

import math
import shutil

import pandas as pd
from playwright.sync_api import Page, expect

from tests.browsing import (
    VIEWPORT,
    App,
    chromium,
    drag,
    go_to,
    new_page,
    read_as,
    use_sheet,
    wait_for_umap,
)
from tpmil.demo.cohort import draw_slide
from tpmil.files import app_dir

WORK = app_dir() / "build" / "screenshots"
SLIDES, SHEET, HOME = WORK / "Lung study", WORK / "cases.xlsx", WORK / "home"
CLASSES = "Adenocarcinoma", "Squamous"
MISLABELLED = "L-108", "L-123"  # So that the model has mistakes to show.
TRAINING_MS = 1_800_000
RIGHT_COLUMN = "[data-testid=stColumn]:has(.cost)"


def draw_study() -> None:
    """Thirty small labelled slides from two hospitals, and a large one that the sheet lacks."""
    SLIDES.mkdir(parents=True, exist_ok=True)
    draw_slide(SLIDES / "L-100.tiff", "Squamous", 6, tumour_share=0.35)
    rows = []
    for number in range(101, 131):
        name, label = f"L-{number}", CLASSES[number % 2 == 0]
        draw_slide(SLIDES / f"{name}.tiff", label, (5, number), size=(1792, 1536))
        if name in MISLABELLED:
            label = CLASSES[number % 2]
        rows.append((name, f"P{number}", label, "North" if number < 119 else "South"))
    sheet = pd.DataFrame(rows, columns=["Slide", "Patient", "Diagnosis", "Hospital"])
    sheet.to_excel(SHEET, index=False)


def shoot(page: Page, path: str, height: float = VIEWPORT["height"], style: str = "") -> None:
    """Save the top `height` pixels of the window."""
    page.mouse.move(700, 20)
    page.evaluate("document.activeElement.blur()")
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    page.wait_for_timeout(3000)  # Tiles and tooltips fade, and no state says when they are done.
    top = {"x": 0, "y": 0, "width": VIEWPORT["width"], "height": height}
    page.screenshot(path=app_dir() / f"{path}.jpg", clip=top, style=style, quality=75)


def on_slide(page: Page, *offsets: tuple[float, float]) -> list[tuple[float, float]]:
    """Points on the screen, from their offsets to the middle of the slide."""
    box = page.locator(".pane").first.bounding_box()
    middle_x, middle_y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return [(middle_x + x, middle_y + y) for x, y in offsets]


def patterns(page: Page) -> None:
    expect(page.locator(".composition .share").first).to_be_visible(timeout=TRAINING_MS)
    shoot(page, "docs/pictures/patterns")


def training(page: Page) -> None:
    go_to(page, "Slides")
    use_sheet(page, SHEET)
    go_to(page, "Train")
    expect(page.locator(".cost")).to_be_visible()
    # The estimates of time are cut off, because they depend on the machine and its load.
    heading = page.get_by_role("heading", name="Time and disk space").bounding_box()
    column = page.locator(RIGHT_COLUMN).bounding_box()
    style = f"{RIGHT_COLUMN} {{ max-height: {heading['y'] - column['y']}px; overflow: hidden }}"
    last = page.get_by_text("Hold out whole hospitals").bounding_box()
    shoot(page, "docs/pictures/choices", last["y"] + last["height"] + 16, style)
    page.locator(".st-key-train button").click()
    expect(page.locator(".account")).to_be_visible(timeout=TRAINING_MS)
    shoot(page, "docs/pictures/account")


def evaluation(page: Page) -> None:
    page.get_by_role("button", name="All its scores").click()
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    page.set_viewport_size(VIEWPORT | {"height": 920})  # For the curves.
    shoot(page, "docs/pictures/evaluation", 920)
    page.set_viewport_size(VIEWPORT)
    page.go_back()


def viewer(page: Page) -> None:
    page.get_by_role("button", name="Use this model").click()
    expect(page.locator(".verdict")).to_contain_text("Squamous")
    shoot(page, "assets/viewer")


def feature_space(page: Page) -> None:
    go_to(page, "Feature space")
    wait_for_umap(page)
    box = page.locator(".shapelayer path").nth(1).bounding_box()
    x, y = box["x"], box["y"]
    drag(page, (x - 50, y - 40), (x + 70, y - 40), (x + 70, y + 60), (x - 50, y + 60))
    shoot(page, "assets/feature-space")


def worklist(page: Page) -> None:
    go_to(page, "Slides")
    analyse_all = page.get_by_role("button", name="Analyse all")
    expect(page.get_by_text("of 31 analysed")).to_be_visible()
    if analyse_all.is_enabled():
        analyse_all.click()
    expect(page.get_by_text("31 of 31 analysed · 0 reviewed")).to_be_visible()
    shoot(page, "docs/pictures/worklist")


def regions(page: Page) -> None:
    go_to(page, "Viewer")
    expect(page.locator(".spot").first).to_be_visible()
    page.get_by_label("Layer", exact=True).select_option(label="Nearest prototype")
    shoot(page, "docs/pictures/result")
    page.get_by_role("tab", name="Regions").click()
    page.get_by_role("button", name="Draw a region").click()
    for name, (x, y), radius in ("Squamous", (165, 20), 70), ("Other tissue", (-165, 15), 50):
        page.get_by_label("Class of new regions").select_option(label=name)
        turns = (math.tau * step / 20 for step in range(20))
        oval = ((x + radius * math.cos(turn), y + 1.2 * radius * math.sin(turn)) for turn in turns)
        drag(page, *on_slide(page, *oval))
        expect(page.locator(".st-key-teach")).to_contain_text(f"{name} 1")
    shoot(page, "docs/pictures/drawing")
    page.get_by_role("button", name="Done").click()
    page.locator(".card").get_by_role("button", name="Close").click()
    page.locator(".st-key-teach-button button").click()
    expect(page.locator(".st-key-teach .changed")).to_be_visible()
    shoot(page, "docs/pictures/teaching")


if __name__ == "__main__":
    if not SHEET.exists():
        draw_study()
    # The regions and choices of an earlier run.
    (HOME / "reviews.sqlite").unlink(missing_ok=True)
    shutil.rmtree(HOME / "taught", ignore_errors=True)
    with chromium() as browser, App(HOME, "--slides", SLIDES) as app:
        page = new_page(browser)
        page.goto(app.url)
        read_as(page, "Reader 1")
        for step in patterns, training, evaluation, viewer, feature_space, worklist, regions:
            step(page)
