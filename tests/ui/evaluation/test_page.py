"""Evaluation in a browser: what it warns of, and that it shows what the run's files hold."""

import json

import pandas as pd
from playwright.sync_api import expect

import tpmil
from tests.browsing import address, pick, type_path, wait_until
from tests.cohorts import write_uncertain_cohort
from tests.drawing import PINK, PURPLE
from tests.models import write_colour_model, write_plain_slide
from tests.regions import write_geojson


def test_a_confounded_run_and_a_validation_on_its_own_patients(own_app, page, tmp_path):
    write_uncertain_cohort(tmp_path)
    features, labels = tmp_path / "features", tmp_path / "labels.csv"
    sheet = pd.read_csv(labels)
    is_north = (sheet.label == "A") != sheet.case_id.str.endswith("3")
    sheet.assign(site=is_north.map({True: "<b>North", False: "South"})).to_csv(labels, index=False)
    run = tpmil.train(features, labels, tmp_path / "all" / "baseline", method="mean", workers=1)
    tpmil.predict(features, tmp_path / "all" / "check", model=run, labels=labels)

    page.goto(f"{own_app.url}/evaluation?runs=[]")
    page.get_by_role("button", name="Add results").click()
    type_path(page, tmp_path / "all")
    page.get_by_role("button", name="Add what is in this folder").click()
    expect(page.get_by_role("alert")).to_contain_text(
        ["baseline: The site and the label are confounded", "check: This is not an external"]
    )
    expect(page.locator(".constant")).to_contain_text("0.700")
    scores, rare = run.metrics["by_slide"], page.locator(".classes tbody tr").nth(1)
    for key in "sensitivity", "predictive_value", "not_ruled_out", "calibration_error":
        expect(rare).to_contain_text(f"{scores[key]['B']['value']:.3f}")
    expect(page.locator(".js-plotly-plot")).to_have_count(2)

    # A list closes when the page scrolls, so the page must be drawn and at rest first.
    expect(page.locator(".mistakes")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.locator(".sites").hover()
    pick(page, "Sites of", "check")
    wait_until(lambda: "sites" in address(page))
    page.reload()
    expect(page.get_by_role("combobox", name="Sites of")).to_have_value("check")
    expect(page.locator(".sites tbody th")).to_have_text(["<b>North", "South"])
    page.get_by_role("button", name="Reports").click()
    with page.expect_download() as download:
        page.get_by_test_id("stPopoverBody").get_by_role("button", name="baseline").click()
    assert download.value.path().read_bytes() == (run.path / "report.html").read_bytes()


def test_scores_by_patch_are_shown_with_labels_and_without(own_app, page, tmp_path):
    for name, colour, width in ("a", PINK, 96), ("b", PURPLE, 32):
        write_plain_slide(tmp_path / "slides" / f"{name}.tiff", colour, (128, 128))
        write_geojson(tmp_path / "outlines" / f"{name}.geojson", ("Tumour", 0, 0, width, 64))
    (sheet := tmp_path / "labels.csv").write_text("slide_id,label\na,Tumour\nb,Normal\n")
    given = {
        "model": write_colour_model(tmp_path / "m.safetensors"),
        "annotations": tmp_path / "outlines",
    }
    for name, labels in ("labelled", sheet), ("unlabelled", None):
        tpmil.predict(tmp_path / "slides", out := tmp_path / "all" / name, labels=labels, **given)
    scores = json.loads((out / "metrics.json").read_bytes())["by_patch"]

    page.goto(f"{own_app.url}/evaluation?runs=[]")
    page.get_by_role("button", name="Add results").click()
    type_path(page, out)
    page.get_by_role("button", name="Add what is in this folder").click()
    expect(page.locator(".outlines").first).to_contain_text(f"{scores['auc']['value']:.3f}")
    dice = scores["dice"]["negative"]["value"]
    expect(page.locator(".outlines tr", has_text="Other tissue")).to_contain_text(f"{dice:.3f}")
    expect(page.get_by_text("every unmarked patch counts as other tissue")).to_be_visible()
    expect(page.locator(".scores")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("button", name="Report").click()
    assert f"{dice:.3f}" in download.value.path().read_text()

    page.get_by_role("button", name="Add results").click()
    type_path(page, tmp_path / "all")
    page.get_by_role("button", name="Add what is in this folder").click()
    expect(page.locator(".scores")).to_contain_text("labelled")
    rows = page.locator(".outlines").first.locator("tbody th")
    expect(rows).to_have_text(["unlabelled", "labelled"])
