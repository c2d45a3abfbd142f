import re
from dataclasses import replace
from datetime import UTC, datetime
from html.parser import HTMLParser

import pytest

from tests.regions import region
from tpmil.analysis.opinions import Opinions
from tpmil.analysis.review import Review
from tpmil.analysis.scoring import UNCALIBRATED, UNFAMILIAR
from tpmil.export.report import html_report
from tpmil.model.calibration import Calibration
from tpmil.render import wording
from tpmil.render.map_words import MapWords

REVIEW = Review(
    "a",
    "",
    "disagree",
    "LUSC",
    "Keratin pearls.",
    "Dr Ng",
    datetime(2026, 3, 4, 5, 6, tzinfo=UTC),
    "older",
    "key",
    "LUAD",
)


class Page(HTMLParser):
    """A report's visible text and its tags."""

    def __init__(self, result):
        super().__init__()
        self.source, self.tags, self.text = html_report(result).decode(), [], ""
        self.feed(self.source)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append({"tag": tag, **dict(attributes)})

    def handle_data(self, data):
        self.text += "" if self.lasttag == "style" else f" {data}"

    def all(self, attribute):
        return [tag[attribute] for tag in self.tags if attribute in tag]


def test_a_report_gives_the_verdict_its_evidence_and_its_limits(make_result):
    result = make_result(lost=2, synthetic=True, notes=("Scored by fold 3.",))
    page = Page(result)
    for text in (
        "Prediction LUAD LUAD 83% LUSC 17%",
        "Other tissue 0.02 mm² · 33%",
        "2 patches could not be read",
        "Scored by fold 3.",
        "For tests.",
        "resnet50.tv_in1k",
        wording.scope(result.model),
        UNCALIBRATED,
        MapWords.caveat,
        wording.SYNTHETIC,
        wording.DISCLAIMER,
    ):
        assert text in page.text
    assert {"Attention", "Nearest prototype", "Patch 1", "Evidence for LUAD"} <= set(
        page.all("alt")
    )


@pytest.mark.parametrize(
    ("listed", "threshold", "said", "unsaid"),
    [
        (("LUAD", "LUSC"), 0.1, "Prediction LUAD LUSC is not ruled out. LUAD 83%", "too few"),
        (("LUAD",), 0.2, "about 5% of such slides", "not ruled out"),
        (("LUAD", "LUSC"), None, "too few patients to rule out LUSC", "not ruled out"),
    ],
)
def test_a_report_says_what_is_not_ruled_out(make_result, listed, threshold, said, unsaid):
    result = make_result(not_ruled_out=listed)
    calibration = Calibration((1, 1), (0, 0), (0.5, threshold), (83, 17), 90)
    text = Page(replace(result, model=replace(result.model, calibration=calibration))).text
    assert said in text and "with this case mix: LUAD 83%, LUSC 17%" in text
    assert unsaid not in text and "ncalibrated" not in text


def test_an_unfamiliar_slide_gets_the_warning_and_the_maps_but_no_answer(make_result):
    page = Page(make_result(unfamiliar=True))
    assert UNFAMILIAR in page.text and "Attention" in page.all("alt")
    assert not re.search("Prediction LUAD|83%|17%|Evidence for", page.text)
    assert "%" not in page.text and "mm²" not in page.text
    assert "LUAD 83%" in Page(replace(make_result(unfamiliar=True), shown_anyway=True)).text


def test_hotspots_lie_on_their_tissue(shifted_result):
    page = Page(shifted_result)
    pins = re.findall(r'left: ([\d.]+)%; top: ([\d.]+)%">(\w)<', page.source)
    places = {mark: (float(x) * 15.36, float(y) * 10.24) for x, y, mark in pins}
    assert places["1"] == pytest.approx((228, 188))
    assert places["2"] == pytest.approx((1239, 835))


def test_regions_lie_on_their_tissue_and_have_their_figures_and_authors(shifted_result):
    drawn = region("<b>LUAD", 1001, 603, 1257, 1115, number=7, author="Dr Ng", time=REVIEW.time)
    result = replace(shifted_result, annotations=(drawn,))
    page = Page(result)
    assert page.all("viewbox") == ["0 0 1200 800"]
    corners = re.findall(r"[\d.]+", page.all("d")[0])
    assert [float(n) for n in corners] == [0, 0, 0, 400, 200, 400, 200, 0, 0, 0]
    # It covers 156 of the first patch's 256 columns, and that has 55% of the attention.
    assert "7 · <b>LUAD 0.0328 mm² LUAD 100% 34% Dr Ng, 4 March 2026" in page.text
    unfamiliar = replace(result, analysis=replace(result.analysis, unfamiliar=True))
    assert "0.0328 mm² Dr Ng" in Page(unfamiliar).text


def test_a_review_says_who_thought_what_when_and_of_which_model(make_result):
    page = Page(make_result(review=REVIEW))
    for text in (
        "Disagreed: LUSC, not LUAD",
        "Dr Ng",
        "4 March 2026, 05:06 UTC",
        "older",
        "Keratin pearls.",
    ):
        assert text in page.text


def test_a_report_has_each_readers_latest_review_and_says_that_they_disagree(make_result):
    second = replace(REVIEW, reviewer="Dr Roy", verdict="labelled", label="LUAD", blind=True)
    reviews = second, REVIEW, replace(REVIEW, note="Withdrawn.")
    text = Page(replace(make_result(), opinions=Opinions(reviews))).text
    assert "The readers disagree on this slide, between LUAD and LUSC." in text
    assert re.search("Labelled LUAD Reviewer Dr Roy.*read blind.*LUSC, not LUAD.*Dr Ng", text)
    assert "Withdrawn." not in text and "disagree on" not in Page(make_result(review=REVIEW)).text


def test_a_report_needs_no_other_file_and_tells_nothing_of_the_patient(make_result):
    page = Page(make_result(review=REVIEW))
    assert all(url.startswith("data:") for url in page.all("src") + page.all("href"))
    assert not re.search(r"<script|url\(|@import|Mustermann", page.source)


def test_what_users_wrote_stays_text(make_result):
    text = '"><u>{{ 1 }}'
    review = replace(REVIEW, note=text, reviewer=text, label=text, model=text)
    page = Page(make_result(slide_id=text, classes=(text, "B"), review=review, notes=(text,)))
    assert "u" not in page.all("tag")
    assert f"Note {text}" in page.text and f"Prediction {text}" in page.text


@pytest.mark.parametrize(
    ("lack", "reason", "absent"),
    [
        ({"prototypes": False}, wording.NO_PROTOTYPES, "Nearest prototype"),
        ({"slide": None}, "its tissue cannot be shown", "Patch 1"),
        ({"slide": None, "coords": None}, "do not say where its patches lie", "Attention"),
    ],
)
def test_a_report_says_what_is_absent(make_result, lack, reason, absent):
    page = Page(make_result(review=REVIEW, **lack))
    assert reason in page.text and "LUAD 83%" in page.text
    assert absent not in page.all("alt")
