"""Take the pictures of the README and of the tutorial, all from drawn slides.

python -m benchmarks.screenshots [readme] [tutorial]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from playwright.sync_api import Page, expect

from tests.browsing import (
    App,
    chromium,
    drag,
    go_to,
    new_page,
    type_path,
    wait_for_umap,
)
from tpmil.demo.cohort import draw_cohort, draw_slide
from tpmil.files import app_dir


def shoot(page: Page, path: str, height: int = 768) -> None:
    page.set_viewport_size({"width": 1366, "height": height})
    page.mouse.move(700, 20)
    page.wait_for_timeout(2000)
    page.screenshot(path=app_dir() / f"{path}.jpg", quality=88)


def readme(page: Page, folder: Path) -> None:
    with App(folder / "home") as app:
        page.goto(app.url)
        expect(page.locator(".spot").first).to_be_visible()
        expect(page.get_by_text("1 of 4")).to_be_visible()
        page.locator(".st-key-next-slide button").first.click()  # The first one is small.
        expect(page.get_by_text("2 of 4")).to_be_visible()
        expect(page.locator(".verdict")).to_contain_text("Squamous")
        shoot(page, "assets/viewer")
        go_to(page, "Feature space")
        wait_for_umap(page)
        box = page.locator(".shapelayer path").first.bounding_box()
        x, y = box["x"], box["y"]
        drag(page, (x - 50, y - 40), (x + 70, y - 40), (x + 70, y + 60), (x - 50, y + 60))
        shoot(page, "assets/feature-space")


def draw_study(folder: Path) -> tuple[Path, Path]:
    """Thirty small labelled slides from two hospitals, and a large one that the sheet lacks."""
    slides, sheet = folder / "Lung study", folder / "cases.xlsx"
    slides.mkdir()
    drawn = list(draw_cohort(folder / "drawn", count=30, seed=5, size=(2304, 1792)))
    names = [f"L-{number:03}" for number in range(101, 131)]
    for path, name in zip(drawn, names, strict=True):
        shutil.move(path, slides / f"{name}.tiff")
    draw_slide(slides / "L-100.tiff", "Squamous", 6, tumour_share=0.35)
    columns = {
        "Slide": names,
        "Patient": [f"P{name[2:]}" for name in names],
        "Diagnosis": pd.read_csv(folder / "drawn" / "labels.csv").label,
        "Hospital": ["North"] * 18 + ["South"] * 12,
    }
    pd.DataFrame(columns).to_excel(sheet, index=False)
    return slides, sheet


def tutorial(page: Page, folder: Path) -> None:
    slides, sheet = draw_study(folder)
    with App(folder / "home", "--slides", slides) as app:
        page.goto(f"{app.url}/train")
        page.get_by_role("button", name="Choose a sheet").click()
        type_path(page, sheet)
        page.get_by_role("button", name="Use this sheet").click()
        expect(page.locator(".cost")).to_be_visible()
        shoot(page, "docs/pictures/choices", 810)
        page.locator(".st-key-train button").click()
        expect(page.get_by_text("Fold 3").first).to_be_visible(timeout=1_800_000)
        shoot(page, "docs/pictures/training", 710)
        expect(page.locator(".account")).to_be_visible(timeout=1_800_000)
        shoot(page, "docs/pictures/account", 780)
        page.get_by_role("button", name="Use this model").click()
        expect(page.get_by_role("combobox", name="Slide")).to_have_value("L-100")
        expect(page.locator(".spot").first).to_be_visible(timeout=1_800_000)
        shoot(page, "docs/pictures/result")


if __name__ == "__main__":
    parts = {"readme": readme, "tutorial": tutorial}
    with chromium() as browser:
        for name in sys.argv[1:] or parts:
            with tempfile.TemporaryDirectory() as scratch:
                parts[name](new_page(browser), Path(scratch))
