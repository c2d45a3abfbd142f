from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.store.test_reviews import REVIEW
from tpmil.analysis.opinions import Opinions
from tpmil.analysis.outcome import Outcome
from tpmil.cohort.records import SlideRecord
from tpmil.model.calibration import Calibration
from tpmil.ui.slides.rows import Row, select

CALIBRATION = Calibration((1, 1), (0, 0), (0.2, 0.2), (50, 50), 100)


def row(name, summary, label=""):
    return Row(
        SimpleNamespace(
            model=SimpleNamespace(key="this", classes="XY", calibration=CALIBRATION),
            record=SlideRecord(Path(name), label=label),
        ),
        summary,
        None,
    )


ROWS = [
    row("a", Outcome("new")),
    row("b", Outcome("ok", "X", {"X": 0.9, "Y": 0.1}, not_ruled_out=["X"]), label="x"),
    row("C", Outcome("ok", "Y", {"X": 0.45, "Y": 0.55}, not_ruled_out=["Y", "X"]), label="X"),
    row("d", Outcome("unfamiliar", None, {"X": 0.5, "Y": 0.5})),
]


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ({}, "abCd"),
        ({"order": "Least confident"}, "Cbad"),
        ({"order": "Most confident"}, "bCad"),
        ({"text": " c "}, "C"),
        ({"text": "x"}, "bC"),
        ({"predictions": ["X"]}, "b"),
        ({"statuses": ["new", "unfamiliar"]}, "ad"),
        ({"below": 0.6}, "C"),
        ({"undecided": True}, "C"),
        ({"verdicts": ["agree"]}, ""),
    ],
)
def test_filters_and_orders(wanted, names):
    assert "".join(each.record.name for each in select(ROWS, **wanted)) == names


def test_a_review_of_another_models_answer_is_judged_against_this_ones():
    def verdict(row, **changes):
        agreed = replace(REVIEW, verdict="agree", label="X", prediction="X", model_key="other")
        return replace(row, opinions=Opinions((replace(agreed, **changes),))).verdict

    assert list(map(verdict, ROWS)) == ["labelled", "agree", "disagree", "agree"]
    # The unfamiliar slide's answer was never shown.
    assert verdict(ROWS[3], prediction="") == "labelled"
    assert verdict(ROWS[0], model_key="this") == "agree"


def test_a_dispute_is_not_settled_by_the_reader_who_agrees_with_the_model():
    reviews = replace(REVIEW, label="X", reviewer="Last", note="Glands"), replace(REVIEW, label="Y")
    rows = [ROWS[0], replace(ROWS[1], opinions=Opinions(reviews))]
    assert select(rows, verdicts=["agree", "disagree"]) == []
    assert select(rows, verdicts=["disputed"]) == select(rows, text="DROP TABLE") == rows[1:]


def test_only_a_prediction_against_its_label_is_a_mistake():
    assert [each.mistaken for each in ROWS] == [False, False, True, False]
