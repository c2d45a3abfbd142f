"""The app, the commands and Python share one store."""

import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

import tpmil as api
from tests.browsing import browse_for_model, downloaded, go_to, use_sheet
from tests.drawing import draw, write_slide
from tests.forking import ForkedApp
from tests.models import write_features, write_model, write_run
from tpmil.files import demo_model_path
from tpmil.tables import read_table


def features_in(home):
    return set((home / "cache" / "features").glob("*.h5"))


def test_a_corrected_scale_gives_one_answer_from_one_encoding(
    app, page, visit, tpmil, tmp_path, encoded, monkeypatch
):
    slide = write_slide(tmp_path / "slides" / "a.tiff", draw((1024, 1024), seed=41))
    visit(slide.parent)
    expect(page.locator(".verdict")).to_be_visible()
    page.get_by_text("Scale: 0.5 µm per pixel").click()
    page.get_by_label("Microns per pixel", exact=True).fill("0.25")
    page.get_by_role("button", name="Use this scale").click()
    expect(page.get_by_text("The scale of 0.25 µm/px was given")).to_be_visible()
    page.get_by_role("tab", name="Export").click()
    in_app = pd.read_csv(downloaded(page, "Patch table"))

    monkeypatch.setenv("TPMIL_HOME", str(app.home))
    assert tpmil("extract", slide, "--out", tmp_path / "features").status == 0
    assert tpmil("predict", slide, "--out", tmp_path / "out").status == 0
    with api.open_slide(slide) as opened:
        result = api.analyse(opened)
    assert encoded == [] and set(in_app["size"]) == {512}
    by_command = read_table(tmp_path / "out/a/patches.csv")
    for table in (
        by_command,
        result.table(),
        api.analyse(features=tmp_path / "features/a.h5").table(),
    ):
        pd.testing.assert_frame_equal(table, in_app, check_dtype=False, rtol=1e-5)
    probabilities = read_table(tmp_path / "out/predictions.csv").filter(like="p_").iloc[0]
    assert probabilities.tolist() == pytest.approx(result.probabilities.tolist(), abs=1e-6)


def test_cohort_pages_under_a_run_encode_nothing_once_the_features_are_gone(
    own_app, page, visit, tmp_path
):
    app = own_app
    for n in range(2):
        write_slide(tmp_path / "slides" / f"s{n}.tiff", draw((768, 512), seed=42 + n))
    visit(tmp_path / "slides")
    browse_for_model(
        page, write_run(tmp_path / "lung", {"s0": "P0", "s1": "P1"}) / "model.safetensors"
    )
    page.get_by_role("button", name="Use this model").click()
    expect(page.locator(".verdict h2")).to_have_text("Small cell")
    expect(page.locator(".st-key-choose-model")).to_have_text(re.compile("lung$"))
    go_to(page, "Slides")
    page.get_by_role("button", name="Analyse all").click()
    expect(page.get_by_text("2 of 2 analysed · 0 reviewed")).to_be_visible()
    for slide in (tmp_path / "slides").iterdir():
        slide.chmod(0o444)
    shutil.rmtree(app.home / "cache" / "features")
    results = set((app.home / "cache" / "results").iterdir())

    go_to(page, "Prototypes")
    expect(page.get_by_text("2 of the 2 slides.")).to_be_visible()
    page.locator(".tile").first.hover()
    page.locator(".tile").first.get_by_text("≈").click()
    expect(page.locator(".st-key-similar-elsewhere .tile").first).to_be_visible()
    page.keyboard.press("Escape")
    go_to(page, "Feature space")
    page.get_by_text("All slides").click()
    expect(page.get_by_text("patches of 2 of 2 slides")).to_be_visible()
    assert features_in(app.home) == set()
    assert set((app.home / "cache" / "results").iterdir()) == results


def test_the_review_sheet_has_the_patient_of_a_sheet_that_was_added_later(page, visit, tmp_path):
    write_slide(tmp_path / "slides" / "a.tiff", draw((512, 512), seed=44))
    (tmp_path / "sheet.csv").write_text("slide_id,case_id,label\na,P22,\nb,P23,Squamous\n")
    visit(tmp_path / "slides")
    expect(page.locator(".verdict")).to_be_visible()
    page.get_by_role("tab", name="Review").click()
    page.get_by_text("Unsure", exact=True).click()
    page.get_by_label("Your name").fill("Reader")
    page.get_by_role("button", name="Save review").click()
    expect(page.locator(".reviews article")).to_have_count(1)
    go_to(page, "Slides")
    use_sheet(page, tmp_path / "sheet.csv")
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_visible()
    assert pd.read_csv(downloaded(page, "Reviews as a label sheet")).case_id.tolist() == ["P22"]


def test_with_every_stored_file_cut_short_the_slide_still_shows(page, tpmil, tmp_path, home):
    slide = write_slide(tmp_path / "slides" / "a.tiff", draw((512, 512)))
    tpmil("extract", slide, "--out", tmp_path / "features")
    tpmil("predict", slide, "--out", tmp_path / "out")
    for name in "settings.json", "queue.json":
        (home / name).write_text('{"recent": [{"sli')
    (home / "reviews.sqlite").touch()
    for path in home / "reviews.sqlite", *home.glob("cache/*/*"):
        path.write_bytes(path.read_bytes()[:50])
    with ForkedApp(home, "--slides", slide.parent, "--model", demo_model_path()) as app:
        page.goto(app.url)
        expect(page.locator(".verdict")).to_be_visible()
        expect(
            page.get_by_text(re.compile(r"kept in .*reviews\.damaged-.*settings\.damaged-"))
        ).to_be_visible()


def test_checkpoints_that_differ_only_in_their_classifier_show_two_answers(page, visit, tmp_path):
    visit(write_features(tmp_path / "bare" / "a.pt").parent)
    for favourite, answer in enumerate(["Adenocarcinoma", "Small cell"]):
        browse_for_model(page, write_model(tmp_path / f"m{favourite}.safetensors", favourite))
        page.get_by_role("button", name="Use this model").click()
        expect(page.locator(".st-key-choose-model")).to_contain_text(f"m{favourite}")
        expect(page.locator(".verdict h2")).to_have_text(answer)
