import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

from tests.browsing import (
    address,
    browse_for_model,
    go_to,
    href,
    new_page,
    pick,
    type_path,
    wait_until,
)
from tests.drawing import GLASS, draw, write_slide
from tests.tasks import ALL_TISSUE
from tpmil.analysis.scoring import Analysis
from tpmil.cli.main import main
from tpmil.files import demo_model_path
from tpmil.model.checkpoint import network_from, read_checkpoint, write_checkpoint
from tpmil.render.wording import probability
from tpmil.store.npz_files import read_record
from tpmil.tables import read_table


def test_a_link_shows_a_colleague_the_same_field(browser, page, visit, cohort):
    visit(cohort / "slides")
    pick(page, "Slide", "synthetic-7-01")
    expect(page.locator(".verdict h2")).to_have_text("Squamous")
    expect(page.locator(".spot").first).to_be_visible()
    for key in "ls5..":
        page.keyboard.press(key)
    page.wait_for_function("new URL(location).searchParams.get('rotation') === '30'")
    assert "synthetic" not in page.url

    colleague = new_page(browser)
    colleague.goto(href(page))
    expect(colleague.locator(".verdict h2")).to_have_text("Squamous")
    expect(colleague.locator(".power")).to_have_text("20× · 30°")
    expect(colleague.get_by_label("Layer", exact=True)).to_have_value("prototypes")
    expect(colleague.get_by_label("Second layer")).to_have_value("none")
    expect(colleague.locator(".scale-bar")).to_have_text(["50 µm", "50 µm"])
    assert address(colleague) == address(page)
    colleague.close()


def test_a_draft_outlasts_a_look_at_the_next_slide_and_a_second_tab_saves_too(
    browser, page, visit, cohort
):
    visit(cohort / "slides")
    expect(page.locator(".spot").first).to_be_visible()
    other = new_page(browser)
    other.goto(href(page))
    for tab in other, page:
        expect(tab.locator(".verdict")).to_be_visible()
        tab.get_by_role("tab", name="Review").click()
        tab.get_by_text("Agree", exact=True).click()
        tab.get_by_label("Your name").fill("Reader")
    page.get_by_label("Note").fill("Half a thought")
    page.locator(".review").get_by_text("Not saved yet.").click()
    # Both slides' fields are there for a moment, at which `expect` would fail and not wait.
    notes, values = page.get_by_label("Note"), "fields => fields.map(field => field.value)"
    page.keyboard.press("n")
    wait_until(lambda: notes.evaluate_all(values) == [""])
    page.keyboard.press("p")
    wait_until(lambda: notes.evaluate_all(values) == ["Half a thought"])
    for tab, count in (page, 1), (other, 2):
        tab.get_by_role("button", name="Save review").click()
        expect(tab.locator(".reviews article")).to_have_count(count)
    for article in other.locator(".reviews article").all():
        expect(article).to_contain_text("Agreed: Adenocarcinoma")
    other.close()


def test_a_browser_that_lags_does_not_undo_a_key_press_and_back_goes_back(page, visit, cohort):
    held, lagging = [], False

    def relay(line):
        server = line.connect_to_server()
        server.on_message(lambda sent: held.append((line, sent)) if lagging else line.send(sent))

    def seen(text):
        page.evaluate("0")  # Playwright hands over messages only during a call.
        return sum(text in sent for _, sent in held)

    page.route_web_socket("**/stream", relay)
    visit(cohort / "slides")
    expect(page.locator(".spot").first).to_be_visible()
    page.get_by_role("tab", name="Review").click()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_visible()
    first, lagging = address(page)["slide"], True
    page.keyboard.press("n")
    wait_until(lambda: seen(b"2 of 3"))
    # The server has moved on. This click still carries the old address and the old list's value.
    page.get_by_role("tab", name="Export").click()
    wait_until(lambda: seen(b"choose-slides") > 1)
    while held:
        line, sent = held.pop(0)
        line.send(sent)
    lagging = False
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_visible()
    page.keyboard.press("n")
    expect(page.get_by_role("combobox", name="Slide")).to_have_value("synthetic-7-02")

    while address(page)["slide"] != first:
        page.go_back()
    expect(page.get_by_role("combobox", name="Slide")).to_have_value("synthetic-7-00")
    page.close()  # Its relay cannot be taken off.


def test_a_key_pressed_while_a_slide_opens_is_obeyed(page, visit, cohort):
    visit(cohort / "slides")
    expect(page.locator(".spot").first).to_be_visible()
    page.evaluate("""() => {
        const press = () => document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "n" }));
        const watcher = new MutationObserver(() => (watcher.disconnect(), press()));
        watcher.observe(document.querySelector(".viewer"), { attributeFilter: ["data-slide"] });
        press();
    }""")
    expect(page.get_by_role("combobox", name="Slide")).to_have_value("synthetic-7-02")


def test_a_link_to_an_unknown_slide_says_so(app, page):
    page.goto(f"{app.url}/?slide=0123456789ab")
    expect(page.get_by_role("alert").first).to_contain_text("has not been opened here")


def test_an_analysis_fills_in_outlives_a_reload_and_can_be_cancelled(app, page, visit, tmp_path):
    write_slide(tmp_path / "large.tiff", draw((1536, 1024), blobs=ALL_TISSUE, seed=33))
    with app.held_at(16):
        visit(tmp_path)
        expect(page.get_by_text("Provisional map")).to_be_visible()
        expect(page.locator(".verdict")).to_have_count(0)
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("Stopped.")).to_be_visible()
        page.reload()
        page.get_by_role("button", name="Continue").click()
        expect(page.get_by_text(re.compile(r"Analysing · \d+%"))).to_be_visible()
        page.reload()
    expect(page.locator(".spot").first).to_be_visible()
    expect(page.get_by_text("Provisional map")).to_be_hidden()
    expect(page.locator(".probabilities .share, .unfamiliar").first).to_be_visible()


def test_an_unfamiliar_slide_gets_no_verdict_until_asked_and_its_scale_is_asked_for(
    page, visit, tmp_path
):
    write_slide(tmp_path / "<b>a*b*.tiff", mpp=None)
    visit(tmp_path)
    expect(page.get_by_role("combobox", name="Slide")).to_have_value("<b>a*b*")
    expect(page.get_by_text("Give its scale")).to_be_visible()
    expect(page.locator(".power")).to_have_text("No scale")
    page.get_by_label("Microns per pixel", exact=True).fill("0,5")
    page.get_by_role("button", name="Use this scale").click()
    expect(page.get_by_text("Scale: 0.5 µm per pixel")).to_be_visible()
    expect(page.locator(".verdict h2")).to_have_text("Unfamiliar slide")
    expect(page.locator(".spot").first).to_be_visible()
    shown = page.inner_text(".st-key-side") + page.inner_text(".strips")
    assert not re.search("Adenocarcinoma|Squamous|Small cell", shown, re.I)
    page.get_by_text("Show anyway").click()
    expect(page.locator(".probabilities .share")).to_have_count(3)
    expect(page.locator(".verdict h2")).to_have_text("Unfamiliar slide")


def test_what_is_no_slide_or_no_checkpoint_gets_one_sentence(page, visit, tmp_path):
    (tmp_path / "a.svs").write_text("Minutes of the meeting")
    (tmp_path / "b.safetensors").write_text("Minutes of the meeting")
    write_slide(tmp_path / "blank.tiff", np.full((1024, 1024, 3), GLASS, np.uint8))
    visit(tmp_path)
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^a\.svs is not a slide[^.]*\.$"))
    expect(page.locator(".st-key-steps .listening")).to_be_attached()
    page.keyboard.press("n")
    expect(page.get_by_role("alert")).to_have_text("No tissue was found on blank.tiff.")
    browse_for_model(page, tmp_path / "b.safetensors")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("alert")).to_contain_text("b.safetensors is not a TPMIL model")
    expect(dialog.get_by_role("button", name="Use this model")).to_have_count(0)


def test_what_was_left_out_as_ink_can_be_taken_back(page, visit, tmp_path):
    pixels = np.full((768, 768, 3), GLASS, np.uint8)
    pixels[128:640, 128:640] = 20, 120, 60
    write_slide(tmp_path / "inked.tiff", pixels)
    visit(tmp_path)
    expect(page.get_by_role("alert")).to_contain_text("ink")
    expect(page.get_by_role("alert")).not_to_contain_text("--")
    page.get_by_text("Analyse what looks like ink").click()
    expect(page.locator(".spot").first).to_be_visible()


def test_a_model_without_prototypes_says_what_is_absent(page, visit, cohort, tmp_path):
    demo = read_checkpoint(demo_model_path())
    network = network_from(demo.network.state_dict() | {"prototypes": torch.empty(0, 512)})
    classes = "<i>A</i>", "*B*", ":red[C]"
    model = replace(demo, network=network, classes=classes, method="abmil")
    write_checkpoint(model, tmp_path / "plain.safetensors")
    visit(cohort / "slides")
    browse_for_model(page, tmp_path / "plain.safetensors")
    expect(page.get_by_role("dialog")).to_contain_text("between <i>A</i>, *B* and :red[C]")
    page.get_by_role("button", name="Use this model").click()
    expect(page.locator(".verdict h2")).to_have_text("<i>A</i>")
    expect(page.get_by_text("trained without prototypes")).to_be_visible()
    layers = page.get_by_label("Layer", exact=True).locator("option")
    evidence = [f"Evidence for {name}" for name in ("<i>A</i>", "*B*", ":red[C]")]
    expect(layers).to_have_text(["Attention", *evidence, "Analysed tissue", "Slide alone"])
    go_to(page, "Feature space")
    expect(page.locator(".js-plotly-plot")).to_be_visible()
    expect(page.get_by_text("trained without prototypes")).to_be_visible()


def test_a_runs_worst_mistake_opens_with_the_probability_that_training_gave_it(
    app, page, visit, tmp_path
):
    features, runs, rng = tmp_path / "features", tmp_path / "runs", torch.Generator().manual_seed(0)
    features.mkdir()
    rows = ["slide_id,label"]
    for n in range(24):
        torch.save(torch.randn(12, 16, generator=rng) + 3 * (n % 2), features / f"s{n}.pt")
        rows.append(f"s{n},{'AB'[n % 2 if n != 5 else 0]}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    train = f"train --features {features} --labels {tmp_path}/labels.csv --folds 2 --epochs 6"
    with pytest.raises(SystemExit, match="0"):
        main([*train.split(), "--workers", "1", "--out", str(runs / "first")])
    shutil.copytree(runs / "first", runs / "second")
    (runs / "second" / "history.csv").unlink()
    auc = json.loads((runs / "first" / "metrics.json").read_text())["auc"]["mean"]
    mistake = read_table(runs / "first" / "predictions.csv").set_index("slide_id").loc["s5"]

    write_slide(tmp_path / "another cohort" / "s5.tiff", mpp=None)
    visit(tmp_path / "another cohort", "evaluation")
    page.get_by_role("button", name="Add results").click()
    type_path(page, runs)
    page.get_by_role("button", name="Add what is in this folder").click()
    expect(page.locator(".scores tbody tr").first).to_contain_text(f"{auc:.3f}")
    expect(page.locator(".difference")).to_contain_text("p = 1.000")
    expect(page.locator(".constant")).to_have_text(re.compile(r"Always answering A.*0\.542", re.S))
    expect(page.locator(".classes tbody tr")).to_have_count(4)
    expect(page.get_by_text("The map’s main subtype matches the label")).to_have_count(2)
    wait_until(lambda: len(json.loads(address(page).get("runs", "[]"))) == 2)
    page.reload()
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    expect(page.get_by_role("alert")).to_contain_text("second/history.csv is missing")
    expect(page.locator(".difference")).to_be_visible()
    page.locator(".mistakes button", has_text="s5").click()

    expect(page.get_by_role("combobox", name="Slide")).to_have_value("s5")
    expect(page.get_by_text("a feature file, but no image")).to_be_visible()
    expect(page.get_by_text(f"cross-validation fold {mistake.fold}")).to_be_visible()
    if mistake.status == "unfamiliar":
        page.get_by_text("Show anyway").click()
    expect(page.locator(".probabilities .share").first).to_contain_text(probability(mistake.p_B))
    results = (app.home / "cache" / "results").glob("*.json")
    analyses = [path.with_suffix(".npz") for path in results if '"A"' in path.read_text()]
    (in_app,) = [a for path in analyses if (a := read_record(Analysis, path)).slide_id == "s5"]
    assert in_app.probabilities[1] == pytest.approx(mistake.p_B, abs=1e-6)

    page.goto(f"{app.url}/slides")
    expect(page.locator(".st-key-choose-slides")).to_contain_text("another cohort")
