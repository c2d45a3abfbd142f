from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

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
    agreed = SimpleNamespace(verdict="agree", label="X", prediction="X", model_key="other")
    verdicts = [replace(each, review=agreed).verdict for each in ROWS]
    assert verdicts == ["labelled", "agree", "disagree", "agree"]
    agreed.prediction = ""  # The unfamiliar slide's answer was never shown.
    assert replace(ROWS[3], review=agreed).verdict == "labelled"
    agreed.model_key = "this"
    assert replace(ROWS[0], review=agreed).verdict == "agree"


def test_only_a_prediction_against_its_label_is_a_mistake():
    assert [each.mistaken for each in ROWS] == [False, False, True, False]
