"""From a folder of slides and an Excel sheet to a model, with nothing but the app."""

import re
import shlex

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from tests.browsing import (
    address,
    downloaded,
    go_to,
    href,
    link,
    new_page,
    paused,
    pick,
    type_path,
    wait_until,
)
from tests.forking import ForkedApp
from tests.pipeline.test_train import undated
from tpmil import analyse, load_model, open_slide
from tpmil.demo.cohort import draw_cohort
from tpmil.demo.masks import true_classes
from tpmil.slides.identity import place_key
from tpmil.tables import read_table

NAME = "Dr O'Neil's lung model"
UNSEEN = [f"synthetic-3-{number}" for number in range(10, 14)]


@pytest.fixture
def study(tmp_path):
    """The sheet has ten drawn slides and a damaged one. Four more are for testing the model."""
    folder = tmp_path / "lung study"
    slides = list(draw_cohort(folder, count=14, seed=3, size=(2304, 1792)))
    (folder / "slides" / "torn.tiff").write_bytes(slides[0].read_bytes()[:300])
    sheet = pd.read_csv(folder / "labels.csv")[:10]
    sheet.loc[0, "label"] = "Adeno, NOS"
    sheet.loc[len(sheet)] = "torn", "torn", "Squamous"
    sheet.columns = "Slide name", "Patient", "Final report"
    sheet.assign(Sex=list("FM" * 6)[:11]).to_excel(folder / "cases.xlsx", index=False)
    return folder


def idle(page):
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


def test_slides_and_a_sheet_become_a_model_through_a_kill(browser, page, study, home, tpmil):
    run, progress = home / "runs" / NAME, page.locator(".st-key-under-way")
    with ForkedApp(home, "--slides", study / "slides") as app:
        page.set_viewport_size({"width": 1366, "height": 1200})  # A list closes on scrolling.
        page.goto(f"{app.url}/train")
        page.get_by_role("button", name="Choose a sheet").click()
        type_path(page, study / "cases.xlsx")
        page.get_by_role("button", name="Use this sheet").click()
        expect(page.get_by_role("dialog")).to_have_count(0)
        pick(page, "Column of labels", "Final report")
        expect(page.get_by_role("alert")).to_contain_text("“Adeno, NOS” has 1 patient")
        pick(page, "NOS (1 slide)", "Adenocarcinoma")
        expect(page.locator(".cost")).to_contain_text("to encode about")
        idle(page)
        page.get_by_text("Advanced").click()
        # While the panel unfolds, reaching for a list scrolls it.
        panel = page.get_by_test_id("stExpander").first.locator("details")
        page.wait_for_function(
            "panel => panel.open && !panel.getAnimations().length", arg=panel.element_handle()
        )
        pick(page, "Folds", "3")
        expect(page.locator(".notes")).to_contain_text("into 3 groups")
        page.get_by_label("Name of the model").fill(NAME)
        page.keyboard.press("Enter")
        wait_until(lambda: "name" in address(page))

        other = new_page(browser)
        other.goto(href(page))
        for tab in page, other:
            rows = tab.locator(".by-class tbody tr")
            expect(rows).to_have_text([re.compile(rf"{n}\s*{n}\s*$") for n in (5, 5, 10)])
            expect(tab.locator(".notes")).to_contain_text(f"does not list: {UNSEEN[0]},")
            expect(tab.locator(".failures")).to_contain_text("torn.tiff")
            expect(tab.get_by_role("radio", name="1,000 patches a slide")).to_be_checked()
            expect(tab.locator(".st-key-train button")).to_be_enabled()
            idle(tab)
        for tab in page, other:
            tab.locator(".st-key-train button").click()
        for tab in page, other:
            expect(tab.locator(".training-title")).to_contain_text(NAME)
        assert list(run.parent.iterdir()) == [run]
        other.close()

        wait_until(lambda: len(list(home.glob("features/*/*.h5"))) >= 3)
        everything = [each for worker in app.workers for each in (worker, *app.children(worker))]
        app.kill()
        psutil.wait_procs(everything, 10)
        before = {path: path.stat().st_mtime_ns for path in home.glob("features/*/*.h5")}
        assert len(before) < 10
        app.restart()
        expect(page.locator(".js-plotly-plot")).to_have_count(2)
        assert before == {path: path.stat().st_mtime_ns for path in before}

        trainer = app.workers[-1]
        with paused([trainer, *app.children(trainer)]):
            page.reload()
            expect(progress).to_contain_text("Training")
            viewer = new_page(browser)
            viewer.goto(link(app, slide=place_key(study / "slides" / "synthetic-3-01.tiff")))
            wait_until(lambda: any(home.glob("cache/results/*.npz")))
            viewer.close()
            page.get_by_role("button", name="Cancel").click()
            expect(page.get_by_text("It was cancelled")).to_be_visible()
        assert not (run / "model.safetensors").exists()
        page.get_by_role("button", name="Continue").click()

        expect(page.locator(".account h3")).to_be_visible()
        answers = read_table(run / "predictions.csv")
        right = (answers.label == answers.prediction).sum()
        expect(page.locator(".account h3")).to_have_text(
            f"It classified {right} of 10 slides correctly"
        )
        expect(page.locator(".failures")).to_contain_text("torn.tiff")
        saved = downloaded(page, "Save it for a colleague")
        assert saved.read_bytes() == (run / "model.safetensors").read_bytes()
        page.get_by_text("The same in a terminal").click()
        expect(page.get_by_test_id("stCode").locator("code")).to_contain_text("tpmil train")
        commands = page.get_by_test_id("stCode").locator("code").inner_text().strip().split("\n\n")
        page.get_by_role("button", name="Use this model").click()
        expect(page.get_by_text("cross-validation fold")).to_be_visible()
        go_to(page, "Train")
        expect(page.locator(".training-title")).to_contain_text("Finished")

    (features,) = home.glob("features/*")
    elsewhere = {str(features): study / "features", str(run): study / NAME}
    for command in commands:
        tpmil(*(elsewhere.get(word, word) for word in shlex.split(command)[1:]))
    (run / "inputs").rename(home / "inputs")
    # The commands also encode the slides that the sheet lacks, and list them as left out.
    cohorts = [read_table(folder / "cohort.csv") for folder in (run, study / NAME)]
    assert cohorts[0].equals(cohorts[1].query("left_out != 'not_in_sheet'").reset_index(drop=True))
    assert undated(run) | {"cohort.csv": None} == undated(study / NAME) | {"cohort.csv": None}

    model, matches = load_model(run), []
    for name in UNSEEN:
        with open_slide(study / "slides" / f"{name}.tiff") as slide:
            patches = analyse(slide, model).table()
        truth = true_classes(study / "masks" / f"{name}.png", patches[["x", "y"]], 256)
        matches.extend(patches.prototype == truth)
    print(f"{right} slides and {np.mean(matches):.1%} of {len(matches)} new patches are right")
    assert right >= 8 and np.mean(matches) > 0.8
