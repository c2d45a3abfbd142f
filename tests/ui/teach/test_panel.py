"""Teaching in the Viewer, and training with the same regions."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browsing import (
    address,
    downloaded,
    go_to,
    link,
    new_page,
    open_folder,
    read_as,
    use_sheet,
)
from tests.cohorts import write_mapped_slide
from tests.drawing import PINK, PURPLE, draw, write_slide
from tests.forking import ForkedApp
from tests.models import write_colour_model
from tests.regions import region
from tests.tasks import analysed
from tpmil import load_model
from tpmil.errors import TPMILError
from tpmil.store.annotations import add_annotations, delete_annotations
from tpmil.ui.state import teaching
from tpmil.ui.state.trainings import NOT_ALLOWED


def write_halves(path, columns):
    """Twelve patches by six, of 32 px. So many columns are Tumour, and the rest Normal."""
    size = 384, 192
    pink, purple = (
        draw(size, blobs=[(0.5, 0.5, 9, colour)], seed=columns) for colour in (PINK, PURPLE)
    )
    return write_slide(path, np.hstack([pink[:, : 32 * columns], purple[:, 32 * columns :]]))


def test_a_map_is_corrected_and_taught_and_the_old_model_is_a_click_away(
    browser, page, home, tmp_path, tpmil
):
    model = write_colour_model(tmp_path / "colour.safetensors")
    slides = [write_halves(tmp_path / "slides" / f"{n}.tiff", c) for n, c in (("a", 6), ("b", 3))]
    analysed(slides[1], model)
    before, panel, legend = (
        model.read_bytes(),
        page.locator(".st-key-teach"),
        ".legend .names button",
    )
    button, in_use = (
        panel.locator(".st-key-teach-button button"),
        page.locator(".st-key-choose-model"),
    )
    with ForkedApp(home, "--slides", tmp_path / "slides", "--model", model) as app:
        page.goto(link(app, tab="Regions", zoom=1, x=192, y=96))
        read_as(page, "Dr Ng")
        expect(page.locator(".viewer .caption")).to_contain_text("%")
        expect(button).to_be_disabled()
        box = page.locator(".pane").first.bounding_box()
        left, top = box["x"] + box["width"] / 2 - 192, box["y"] + box["height"] / 2 - 96
        page.keyboard.press("g")
        page.get_by_label("Class of new regions").select_option(label="New class…")
        page.keyboard.type("<b>Crease")
        page.keyboard.press("Enter")
        for x, y in (2, 2), (160, 2), (160, 160), (2, 160):
            page.mouse.click(left + x, top + y)
        page.keyboard.press("Enter")
        expect(panel).to_contain_text("<b>Crease 1")
        button.click()

        expect(in_use).to_contain_text("colour, corrected")
        expect(page.locator(legend)).to_have_text(["Tumour", "<b>Crease", "Other tissue"])
        expect(page.locator(".viewer .caption")).to_contain_text("with no prediction")
        expect(panel.locator(".changed")).to_contain_text(
            re.compile("2[3-5]% of the tissue on 1 slide")
        )
        expect(panel.locator(".teach-move")).to_have_text(
            [re.compile("Tumour → <b>Crease: 2[3-5]%")]
        )
        expect(panel.locator(".tile img")).to_have_count(3)
        expect(button).to_be_disabled()
        page.get_by_role("tab", name="Export").click()
        shares = pd.read_csv(downloaded(page, "Patch table")).prototype.value_counts(True)
        assert shares["<b>Crease"] >= 25 / 72 and shares["negative"] == 0.5

        add_annotations(slides[0], [region("Stroma", 256, 0, 384, 192)])
        page.goto(link(app, **address(page) | {"tab": "Regions"}))
        panel.get_by_text("Start from the map of colour").click()
        panel.get_by_role("button", name="Teach the map").click()
        expect(page.locator(legend)).to_have_text(["<b>Crease", "Stroma"])
        other = new_page(browser)
        other.goto(link(app, **address(page) | {"tab": "Evidence"}))
        expect(other.locator(".composition .share span")).to_have_text(["<b>Crease", "Stroma"])
        panel.locator(".taught-slides button").click()
        expect(page.locator(".viewer .caption")).to_contain_text("b · Taught by drawing")
        go_to(other, "Slides")
        expect(other.locator(".worklist .stacked")).to_have_count(2)
        go_to(other, "Prototypes")
        expect(other.locator(".heading")).to_have_text(["<b>Crease", "Stroma"])
        other.close()
        saved = downloaded(page, "Save it for a colleague").read_bytes()
        assert saved == (home / "taught" / "slides, taught.safetensors").read_bytes()
        panel.get_by_role("button", name="Back to colour.safetensors").click()
        expect(page.locator(".viewer .caption")).to_contain_text("b · Normal")
        assert model.read_bytes() == before and len(list(home.glob("taught/*.safetensors"))) == 2

        study, rng = tmp_path / "study", np.random.default_rng(0)
        names = [f"{label}{number}" for label in "AB" for number in range(5)]
        for name in names:
            write_mapped_slide(study / f"{name}.h5", [name[0], "normal"], rng)
        sheet = pd.DataFrame({"slide_id": names, "label": [name[0] for name in names]})
        sheet.to_csv(tmp_path / "labels.csv", index=False)
        add_annotations(study / "A0.h5", [region("a", 0, 0, 400, 100, author="Dr Ng")])
        go_to(page, "Slides")
        open_folder(page, study)
        use_sheet(page, tmp_path / "labels.csv")
        go_to(page, "Train")
        expect(page.get_by_role("checkbox", name="the 1 region drawn on 1 slide")).to_be_checked()
        command = page.get_by_test_id("stCode")
        words = shlex.split(command.text_content())
        page.get_by_text("Learn from the 1 region").click()
        expect(command).not_to_contain_text("--annotations")
        assert "Traceback" not in app.log
    delete_annotations(study / "A0.h5", [1])  # The command has its own copy.
    assert tpmil(*words[1:], "--folds", 2, "--epochs", 1, "--workers", 1).status == 0
    run = load_model(words[words.index("--out") + 1])
    assert run.metrics["by_patch"]["patches"] == {"A": 4, "B": 0, "negative": 0}


def test_a_visitor_who_may_not_train_may_not_teach(monkeypatch):
    monkeypatch.setattr(teaching, "trainings", lambda: type("Shared", (), {"allowed": False}))
    with pytest.raises(TPMILError, match=NOT_ALLOWED):
        teaching.teach_model({}, None, False, "Theirs")
