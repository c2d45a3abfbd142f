"""Evaluation in a browser: what it warns of, and that it shows what the run's files hold."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import tpmil
from tests.browsing import App, address, pick, type_path, wait_until
from tests.cohorts import write_uncertain_cohort


@pytest.fixture
def app(browser, cohort, tmp_path):
    """An app remembers the results that were added, which must not reach the other tests."""
    with App(tmp_path / "app", "--slides", cohort / "slides") as app:
        yield app


def test_a_confounded_run_and_a_validation_on_its_own_patients(app, page, tmp_path):
    write_uncertain_cohort(tmp_path)
    features, labels = tmp_path / "features", tmp_path / "labels.csv"
    sheet = pd.read_csv(labels)
    is_north = (sheet.label == "A") != sheet.case_id.str.endswith("3")
    sheet.assign(site=is_north.map({True: "<b>North", False: "South"})).to_csv(labels, index=False)
    run = tpmil.train(features, labels, tmp_path / "all" / "baseline", method="mean", workers=1)
    tpmil.predict(features, tmp_path / "all" / "check", model=run, labels=labels)

    page.goto(f"{app.url}/evaluation?runs=[]")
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
