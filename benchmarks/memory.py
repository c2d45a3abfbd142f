"""The memory that the app and its workers hold: while a large slide is encoded, and when idle.

python -m benchmarks.memory [--left PATCHES]
"""

import argparse
import secrets
import time
from dataclasses import replace

import numpy as np
from playwright.sync_api import expect

from benchmarks.app import wander
from benchmarks.demo_app import NEXT, demo_app
from benchmarks.large_slides import tissue_block, write_large_slide
from benchmarks.measuring import peak_memory, scratch
from tests.browsing import go_to, wait_until
from tests.drawing import write_slide
from tests.tasks import task_for
from tpmil.features.patches import patches_of
from tpmil.pipeline.slide.encoding import encode_slide, feature_store
from tpmil.progress import ignore_progress

PATCHES = 50_000


def store_all_but(left, path):
    """As if an analysis had been stopped near its end. A few real features are repeated."""
    task = task_for(path)
    with task.open() as slide:
        where = slide, task.model.recipe, task.options, (), ignore_progress
        bag = encode_slide(*where, sample=16, cached=False)
        grid = patches_of(slide, task.model.recipe).grid
        done = grid[grid.sample(len(grid) - left)]
        features = bag.features[np.arange(len(done)) % len(bag)]
        feature_store(*where).save(replace(bag, features=features, grid=done))


def say(title, samples):
    print(f"{title:<68}{max(samples):5.2f} GB at most")


def idle(app, title):
    wait_until(lambda: not app.workers)
    with peak_memory(app.process.pid) as samples:
        time.sleep(2)
    say(title, samples)


def use(page, app, rng):
    with peak_memory(app.process.pid) as samples:
        page.goto(app.url)
        expect(page.locator(".verdict")).to_be_visible()
        go_to(page, "Prototypes")
        expect(page.locator(".tile").first).to_be_visible()
        go_to(page, "Viewer")
        expect(page.locator(".verdict")).to_be_visible()
    say("A small slide is analysed, and its prototypes are shown", samples)
    with peak_memory(app.process.pid) as samples:
        page.locator(NEXT).first.click()
        expect(page.locator(".provisional")).to_be_visible()
    say("A large slide's tissue is found, and its stored features are read", samples)
    with peak_memory(app.process.pid) as samples:
        wander(page, rng)
        expect(page.locator(".provisional")).to_be_hidden(timeout=7_200_000)
        expect(page.locator(".verdict")).to_be_visible()
        wander(page, rng)
    say(f"Its {PATCHES:,} patches are encoded and scored, while it is read", samples)
    idle(app, "Idle afterwards, with the tab still open")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--left", type=int, default=PATCHES, help="how many are not stored already")
    left, seed = parser.parse_args().left, secrets.randbelow(10**6)
    with scratch() as root:
        write_slide(root / "slides" / "a.tiff", block := tissue_block(root, seed))
        write_large_slide(root / "slides" / "b.tiff", block, (100_000, 80_000), PATCHES)
        if left < PATCHES:
            store_all_but(left, root / "slides" / "b.tiff")
        with demo_app(root) as (page, app):
            use(page, app, np.random.default_rng(seed))
