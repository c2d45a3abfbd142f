"""A folder of one's own, with no model; and a colleague's model from CLAM."""

import json
import re
import shutil

import pandas as pd
import torch
from playwright.sync_api import expect

from tests.browsing import (
    browse_for_model,
    downloaded,
    go_to,
    href,
    new_page,
    open_folder,
    pick,
    read_as,
    type_path,
    use_sheet,
)
from tests.drawing import draw, write_slide
from tests.forking import ForkedApp
from tests.model.test_clam import clam_weights
from tests.models import write_features
from tpmil.analysis.scoring import UNCHECKED
from tpmil.model.run import load_model
from tpmil.render.map_words import map_words
from tpmil.render.wording import DEMO_ELSEWHERE, UNCHECKED_BRIEFLY

PATTERNS = [f"Pattern {n}" for n in range(1, 9)]


def shares(page):
    expect(page.locator(".composition .share span")).to_have_text(PATTERNS)
    return page.locator(".composition .share b").all_text_contents()


def test_a_folder_opens_on_its_patterns_which_stay_and_give_no_verdict(
    browser, page, cohort, tmp_path
):
    folder = tmp_path / "mine"
    write_slide(folder / "a.tiff", draw((1536, 1024)))
    (folder / "broken.svs").write_bytes(b"not a slide")
    shutil.copy(min((cohort / "slides").iterdir()), folder / "c.tiff")
    (tmp_path / "sheet.csv").write_text("slide_id,label\na,Benign\nc,Malignant\n")
    with ForkedApp(tmp_path / "app", "--slides", folder) as app:
        page.goto(app.url)
        expect(page.locator(".st-key-choose-model")).to_contain_text("Tissue patterns")
        expect(page.locator(".st-key-side")).to_contain_text(map_words("patterns").no_verdict)
        first = shares(page)
        expect(page.locator(".legend .names button")).to_have_text(PATTERNS)
        expect(page.locator(".strips h4")).to_have_text(["Typical patches"])
        page.keyboard.press("h")
        expect(page.locator(".card header b")).to_contain_text("Typical of Pattern")
        assert "attention" not in page.locator(".st-key-columns").inner_text().lower()
        page.get_by_role("button", name="Find similar").click()
        expect(page.locator(".st-key-similar-here .tile")).to_have_count(10)
        page.keyboard.press("Escape")
        page.get_by_role("tab", name="Export").click()
        expect(page.get_by_role("button", name="Attention map").first).to_be_disabled()
        counts = pd.read_csv(downloaded(page, "Patch table")).prototype.value_counts(True)
        percents = [text.rpartition(" ")[2] for text in first]
        assert [f"{counts.get(name, 0):.0%}" for name in PATTERNS] == percents

        go_to(page, "Slides")
        use_sheet(page, tmp_path / "sheet.csv")
        page.get_by_role("button", name="Analyse all").click()
        expect(page.locator(".worklist .stacked")).to_have_count(2)
        expect(page.get_by_text(re.compile("Prediction"))).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
        row = pd.read_csv(downloaded(page, "This list")).iloc[0]
        assert "prediction" not in row
        assert [f"{row[f'share_{name}']:.0%}" for name in PATTERNS] == percents
        go_to(page, "Prototypes")
        expect(page.locator(".heading")).to_have_text(PATTERNS)
        expect(page.get_by_text("Tissue composition of each slide")).to_be_visible()
        read_as(page, "Dr Ng")
        page.get_by_role("button", name="Give a pattern a class").click()
        pick(page, "Pattern", counts.index[0])
        pick(page, "Class", "Other tissue")
        page.get_by_role("button", name="Mark the patches").click()
        expect(page.get_by_text("as Other tissue.")).to_be_visible()
        go_to(page, "Feature space")
        expect(page.locator(".annotation-text")).to_have_text(PATTERNS)

        go_to(page, "Viewer")
        expect(page.locator(".spot").first).to_be_visible()
        page.get_by_role("tab", name="Regions").click()
        page.get_by_role("button", name="1 · Other tissue").click()
        expect(page.locator(".card .fact", has_text="Pattern")).to_have_text(
            f"{counts.index[0]}100%"
        )
        page.get_by_role("tab", name="Review").click()
        expect(page.locator(".review .shown")).to_have_text("There is no prediction")
        expect(page.locator(".review .classes button")).to_have_text(["Benign", "Malignant"])
        page.get_by_role("tab", name="Evidence").click()
        page.goto("about:blank")
        write_slide(folder / "0 new.tiff", draw((1024, 768), seed=5))
        app.restart()
        page.goto(app.url)
        assert shares(page) == first
        page.get_by_text("Patterns found in 2 of 4 slides").click()
        page.get_by_role("button", name="Find them again").click()
        expect(page.get_by_text("Patterns found in 3 of 4 slides")).to_be_visible()
        other = new_page(browser)
        other.goto(href(page))
        assert shares(other) == shares(page)
        other.close()

        page.get_by_role("button", name="Open a model").click()
        pick(page, "Model", "Demo model")
        page.get_by_role("button", name="Use this model").click()
        expect(page.locator(".verdict.unfamiliar")).to_contain_text(DEMO_ELSEWHERE)
        page.get_by_role("button", name="Show tissue patterns").click()
        expect(page.locator(".composition")).to_be_visible()
        open_folder(page, write_features(tmp_path / "bare" / "d.pt").parent)
        expect(page.get_by_text("Patterns found in 1 of 1 slide")).to_be_visible()
        assert "Traceback" not in app.log


def test_clams_checkpoint_is_imported_and_every_verdict_has_its_caution(app, page, visit, tmp_path):
    slide = write_slide(tmp_path / "slides" / "a.tiff", draw((768, 512), seed=61))
    (gift := tmp_path / "gift").mkdir()
    torch.save(clam_weights(), gift / "s_0_checkpoint.pt")
    visit(slide.parent)
    dialog = page.get_by_role("dialog")
    browse_for_model(page, write_features(tmp_path / "features.pt"))
    expect(dialog.get_by_role("alert")).to_contain_text("features.pt is not a checkpoint of CLAM")
    type_path(page, gift / "s_0_checkpoint.pt")
    dialog.get_by_label("Class 0").fill("*LUAD*")
    dialog.get_by_role("button", name="Import and use").click()
    expect(dialog.get_by_role("alert")).to_contain_text("needs 2 different names")
    dialog.get_by_label("Class 1").fill("LSCC")
    dialog.get_by_label("Resized to").fill("256")
    dialog.get_by_label("Resized to").press("Enter")
    dialog.get_by_role("button", name="Import and use").click()
    expect(page.locator(".verdict + .notice")).to_have_text(UNCHECKED)

    assert [path.name for path in gift.iterdir()] == ["s_0_checkpoint.pt"]
    model = load_model(*app.home.glob("models/*/s_0_checkpoint.safetensors")).model
    assert (model.classes, model.recipe.input_size) == (("*LUAD*", "LSCC"), 256)
    assert page.locator(".verdict h2").inner_text() in model.classes
    expect(page.locator(".viewer .caption")).to_contain_text(UNCHECKED_BRIEFLY)
    page.get_by_role("tab", name="Review").click()
    expect(page.locator(".review")).to_contain_text(UNCHECKED_BRIEFLY)
    page.get_by_role("tab", name="Export").click()
    assert downloaded(page, "Case report").read_text("utf-8").count(UNCHECKED) == 1
    assert UNCHECKED in json.loads(downloaded(page, "QuPath tiles").read_bytes())["notes"]
    go_to(page, "Slides")
    expect(page.locator(".prediction + .unchecked")).to_have_text(UNCHECKED_BRIEFLY)
    assert pd.read_csv(downloaded(page, "This list")).message.tolist() == [UNCHECKED]
