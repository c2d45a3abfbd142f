"""Tissue patterns: how well they follow known classes, and how soon they show.

TPMIL_TEST_DATA=... python -m benchmarks.patterns purity
python -m benchmarks.patterns speed [PATCHES]
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import expect

from benchmarks.app import RUNS
from benchmarks.bags import LUNG, NORMAL
from benchmarks.large_slides import tissue_block, write_large_slide
from benchmarks.measuring import report, scratch, timed
from tests.browsing import App, chromium, new_page, type_path
from tests.drawing import draw, write_slide
from tpmil.cohort.records import make_records
from tpmil.pipeline.patterns import FindPatternsJob, patterns_path, stored_patterns
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.task import plan_tasks
from tpmil.progress import ignore_progress

SLIDES, ACROSS, SIDE = 12, 12, 224
# The optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston, 2001).
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


def images_of(name):
    """Those of odd groups. The method was chosen on the even ones."""
    paths = sorted(Path(os.environ["TPMIL_TEST_DATA"], "lung_patches", name).glob("*.jpg"))
    return [path for path in paths if int(path.name[1:].partition("_")[0]) % 2]


def restained(pixels, rng):
    """Each stain from half to twice as strong, and a little off its usual hue."""
    strengths = np.exp(rng.uniform(-0.45, 0.45, 3) + rng.uniform(-0.25, 0.25))
    strengths[2] = strengths[:2].mean()
    change = np.linalg.inv(STAINS) * strengths @ (STAINS + rng.normal(0, 0.04, (3, 3)))
    return (255 * np.exp(np.log((pixels + 1.0) / 256) @ change)).clip(0, 255).astype(np.uint8)


def write_mosaic(path, subtype, rng, restain):
    """A slide of one image to a patch, 20-80% of them tumour. Returns each one's class."""
    tumour = round(ACROSS**2 * rng.uniform(0.2, 0.8))
    counts = {subtype: tumour, NORMAL: ACROSS**2 - tumour}
    files = [file for name, n in counts.items() for file in rng.choice(images_of(name), n, False)]
    images = np.stack([np.array(Image.open(file).convert("RGB")) for file in files])
    pixels = images.reshape(ACROSS, ACROSS, SIDE, SIDE, 3).swapaxes(1, 2)
    pixels = pixels.reshape(ACROSS * SIDE, -1, 3)
    write_slide(path, restained(pixels, rng) if restain else pixels, mpp=128 / SIDE)
    return np.array([file.parent.name for file in files]).reshape(ACROSS, ACROSS)


def tasks_in(folder):
    run = stored_patterns(patterns_path(folder, None))
    return plan_tasks(run, make_records(sorted(folder.iterdir())))


def measured_purity(folder, truths):
    """The share of all patches that lie in a pattern whose majority is their class."""
    patterns, classes = [], []
    for task, truth in zip(tasks_in(folder), truths, strict=True):
        AnalyseJob(task).run(ignore_progress)
        analysis = task.analysis()
        columns, rows = analysis.grid.coords.T // SIDE
        patterns += analysis.nearest.tolist()
        classes += truth[rows, columns].tolist()
    return pd.crosstab(patterns, classes).max(axis=1).sum() / len(classes), len(classes)


def purity(root):
    for restain in False, True:
        folder, rng = root / ("restained" if restain else "plain"), np.random.default_rng(0)
        truths = [
            write_mosaic(folder / f"{n:02}.tiff", LUNG[n % 2], rng, restain) for n in range(SLIDES)
        ]
        firsts = []
        for opened in range(SLIDES):
            patterns_path(folder, None).unlink(missing_ok=True)
            tasks = tasks_in(folder)
            FindPatternsJob((*tasks[opened:], *tasks[:opened])).run(ignore_progress)
            firsts.append(measured_purity(folder, truths)[0])
        FindPatternsJob(tuple(tasks_in(folder)), again=True).run(ignore_progress)
        again, count = measured_purity(folder, truths)
        print(
            f"{folder.name}, {count:,} patches: {np.mean(firsts):.1%} at first "
            f"({min(firsts):.1%} to {max(firsts):.1%}), and {again:.1%} once found again"
        )


def speed(root, patches=20_000):
    """In an app that has not loaded its encoder yet, with unusable slides among the others."""
    folder, block = root / "slides", tissue_block(root, 0)
    for n in range(6):
        write_large_slide(folder / f"{n}.tiff", block, (64_000, 48_000 + n), int(patches))
    write_slide(folder / "2 blank.tiff", draw(blobs=()))
    (folder / "3 broken.svs").write_bytes(b"not a slide")
    (root / "empty").mkdir()
    waits = []
    for run in range(RUNS):
        with App(root / f"home-{run}", "--slides", root / "empty") as app, chromium() as browser:
            page = new_page(browser)
            page.goto(app.url)
            page.locator(".st-key-choose-slides button").click()
            type_path(page, folder)
            page.wait_for_timeout(5000)  # About as long as it takes to browse to a folder.
            with timed(waits):
                page.get_by_role("button", name="Open this folder").click()
                expect(page.locator(".legend").first).to_contain_text("Pattern 1")
    report("A new folder's first map of tissue patterns shows", waits)


if __name__ == "__main__":
    with scratch() as root:
        {"purity": purity, "speed": speed}[sys.argv[1]](root, *sys.argv[2:])
