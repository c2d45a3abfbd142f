import base64
import re
import shutil
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import norm

import tpmil
from tests.cohorts import write_cohort
from tests.simulation import Study
from tpmil.evaluation.roc_band import class_auc, roc_band
from tpmil.export.run_report import write_run_report

ODD = "<b>x&y"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    write_cohort(folder, ("A", "B", "C", "normal"))
    sheet = folder / "labels.csv"
    sheet.write_text(sheet.read_text().replace(",C\n", f",{ODD}\n") + "gone,p,A\nB9,q,\n")
    options = {"classes": f"Tumour=A+B,{ODD},normal", "normal_class": "normal", "folds": 3}
    recipe = {"encoder": "resnet18.a1_in1k", "mpp": 1, "patch_size": 96, "input_size": 64}
    return tpmil.train(
        folder / "features", sheet, folder / "run", method="mean", workers=1, **options, **recipe
    )


def page_of(folder):
    return (folder / "report.html").read_text("utf-8")


def figures(page):
    """The text in each file that a "Save as SVG" link gives, by its name."""
    links = re.findall(r'download="(.*?)\.svg" href="data:image/svg\+xml;base64,(.*?)"', page)
    trees = {unescape(name): ElementTree.fromstring(base64.b64decode(svg)) for name, svg in links}
    return {name: [t.text for t in tree.iterfind(".//{*}text")] for name, tree in trees.items()}


def methods(page):
    return unescape(re.search(r'id="methods">(.*?)</p>', page)[1])


def test_each_figure_is_a_valid_svg_with_the_runs_numbers(run):
    found, classes = figures(page_of(run.path)), run.model.classes
    by_class = {f"{kind}-{name}" for kind in ("roc", "calibration") for name in classes}
    assert set(found) == by_class | {"confusion", "flow"}
    assert found[f"roc-{ODD}"][1].startswith("AUC 1.000")
    assert " ".join(filter(str.isdigit, found["confusion"])) == "7 0 0 0 14 0 0 0 7"
    assert found["flow"][1:5] == [
        "30 slides",
        "2 slides left out",
        "1 with no label",
        "1 with no feature file",
    ]
    assert found["flow"][-1] == "28 slides of 24 patients"


def test_it_is_one_file_that_names_nobody_and_keeps_text_as_text(run):
    page = page_of(run.path)
    assert ODD not in page and "<script" not in page and "-patient" not in page
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|href)="(.*?)"', page))


def test_the_methods_follow_the_settings(run):
    text = methods(page_of(run.path))
    for words in (
        f"28 slides (7 {ODD}, 14 Tumour, 7 normal) from 24 patients",
        "Tumour merges the labels A, B",
        "96 pixels at 1 µm per pixel, resized to 64 pixels, and encoded with resnet18.a1_in1k",
        "logistic regression on each slide’s standardised mean",
        "3-fold cross-validation",
        "were calibrated",
    ):
        assert words in text
    assert "epoch" not in text and "site" not in text


def test_a_lost_report_is_written_again_and_a_run_of_version_1_can_have_one(run, tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "formats" / "run-1", tmp_path / "old")
    write_run_report(old, tpmil.load_model(old))
    assert "not calibrated" in methods(page_of(old))
    assert figures(page_of(old))["flow"][:2] == ["In the cohort", "8 slides of 8 patients"]
    before = page_of(run.path)
    (run.path / "report.html").unlink()
    tpmil.train(like=run, out=run.path)
    assert page_of(run.path) == before


def test_the_band_covers_the_true_curve_of_folds_that_differ_in_scale():
    rng, study, covered = np.random.default_rng(0), Study(patients=400, shift=1), []
    for _ in range(20):
        (rows,) = study.predictions(rng, 1.5)
        band = roc_band(rows, "B").iloc[10:60:10]
        truth = norm.cdf(1.5 + norm.ppf(band.false_positive))
        covered += [*((band.low < truth) & (truth < band.high))]
    assert np.mean(covered) > 0.85 and (band.high - band.low).max() < 0.35
    assert class_auc(rows, "B")["value"] == pytest.approx(study.true_scores(1.5)["auc"], abs=0.06)
