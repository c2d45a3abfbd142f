"""Clicks in a folder of 1,000 slides and of 10,000, with 2 ms added to each file call.

python -m benchmarks.large_cohorts [SLIDES...]
"""

import os
import secrets
import statistics
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import expect
from shapely import MultiPolygon, box

from benchmarks.app import UNTIL
from benchmarks.demo_app import NEXT, demo_app
from benchmarks.measuring import report, scratch, timed
from tests.browsing import use_sheet
from tests.drawing import draw, write_slide
from tests.tasks import ALL_TISSUE, analysed, task_for
from tpmil.analysis.review import Review
from tpmil.annotations.annotation import Annotation
from tpmil.cohort.records import make_records
from tpmil.files import demo_model_path
from tpmil.model.run import load_model
from tpmil.pipeline.slide.task import plan_tasks
from tpmil.store import cache
from tpmil.store.annotations import add_annotations
from tpmil.store.keys import key_of
from tpmil.store.results import save_outcome
from tpmil.store.reviews import save_review

CLICKS = 8
# Both the slides and the app's own folder are slow, as they are with a home folder on a cluster.
SLOW_APP = """
import sys, time
from tests.file_calls import file_calls
from tpmil.cli.main import main
with file_calls(sys.argv[1], lambda path: time.sleep(0.002)):
    main(sys.argv[2:])
"""
IDLE = "[data-test-script-state=notRunning]"


def prepare(root, count, rng):
    """Copies of one slide, each with bytes of its own. Four in five have a result, one in twenty
    a review, and a few a region.
    """
    pixels = draw((512, 512), blobs=ALL_TISSUE, seed=int(rng.integers(10**6)))
    original, run = write_slide(root / "original.tiff", pixels), load_model(demo_model_path())
    key, outcome, content = (
        analysed(original).key,
        task_for(original).outcome(),
        original.read_bytes(),
    )
    (root / "slides").mkdir()
    paths = [root / "slides" / f"S{number:05}.tiff" for number in range(count)]
    for path in paths:
        path.write_bytes(content + rng.bytes(rng.integers(8, 4096)))
    classes, done = run.model.classes, paths[: count * 4 // 5]
    for task in plan_tasks(run, make_records(done)):
        own, shares = (
            key_of(task.identity(), outcome.precision),
            rng.dirichlet(np.ones(len(classes))),
        )
        for suffix in ".npz", ".sample.npy":
            os.link(cache.path_of("results", key + suffix), cache.path_of("results", own + suffix))
        chances = dict(zip(classes, shares.tolist(), strict=True))
        answer = {"prediction": classes[shares.argmax()], "probabilities": chances}
        save_outcome(own, replace(outcome, status="ok", key=own, **answer))
    for path in done[::16]:
        answer = "labelled", classes[0], "", "A", datetime.now().astimezone(), "", "", ""
        save_review(path, Review(path.stem, "", *answer))
    for path in done[::100]:
        add_annotations(path, [Annotation(MultiPolygon([box(0, 0, 300, 300)]), classes[0])])
    labels = {"slide_id": [path.stem for path in paths], "label": rng.choice(classes, count)}
    pd.DataFrame(labels).to_csv(root / "labels.csv", index=False)


def settle(page):
    page.wait_for_timeout(1000)
    expect(page.locator(IDLE)).to_be_attached()


def click(page, target, watched):
    """The milliseconds from a click until the text of something on the page has changed."""
    settle(page)
    now = f"document.querySelector('{watched}')?.textContent"
    page.evaluate(f"window.before = {now}")
    return page.evaluate(UNTIL, [target, f"{now} && {now} !== before"])


def use(root, page, app, count):
    page.goto(f"{app.url}/slides")
    expect(page.locator(".worklist button").first).to_be_visible()
    with timed(first_read := []):
        use_sheet(page, root / "labels.csv")
        expect(page.locator(".worklist .labelled").first).to_be_visible()
        expect(page.get_by_text(f"of {count:,} analysed")).to_be_visible()
    report("Every slide has been read, once", first_read)

    differs = ".st-key-view-differs input"
    times = {"Filtering": [click(page, differs, ".st-key-pager") for _ in range(CLICKS)]}
    page.locator(".worklist button").first.click()
    expect(page.locator(".viewer[data-slide]")).to_be_visible()
    place = ".st-key-toolbar [data-testid=stCaptionContainer]"
    times["Next"] = []
    for _ in range(CLICKS):
        settle(page)
        old = page.locator(".viewer").get_attribute("data-slide")
        shown = f"""document.querySelector('.viewer').dataset.slide !== '{old}'
            && document.querySelector('{IDLE}')"""
        times["Next"].append(page.evaluate(UNTIL, [NEXT, shown]))
    expect(page.locator(place)).to_have_text(f"{CLICKS + 1} of {count:,}")
    for title, milliseconds in times.items():
        report(title, milliseconds)

    page.goto(f"{app.url}/slides")
    expect(page.get_by_text(f"of {count:,} analysed")).to_be_visible()
    database = app.home / "reviews.sqlite"
    before = database.stat().st_size
    report("Analyse all", [click(page, ".st-key-queue button", ".st-key-queue")])
    megabytes = (database.stat().st_size - before) / 1e6
    print(f"The queue of {count // 5:,} slides takes {megabytes:.2f} MB")
    return {title: statistics.median(each) for title, each in times.items()}


if __name__ == "__main__":
    medians, rng = {}, np.random.default_rng(secrets.randbelow(10**6))
    for count in list(map(int, sys.argv[1:])) or (1000, 10_000):
        print(f"{count:,} slides")
        with scratch() as root:
            os.environ["PYTHONPATH"] = str(Path.cwd())
            prepare(root, count, rng)
            with demo_app(root, program=(sys.executable, "-c", SLOW_APP, root)) as (page, app):
                medians[count] = use(root, page, app, count)
    few, many = medians[min(medians)], medians[max(medians)]
    for title in few:
        print(f"{title} takes {many[title] / few[title]:.2f} times as long in the larger folder")
