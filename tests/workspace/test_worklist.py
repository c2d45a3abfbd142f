from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tpmil.files import demo_model_path
from tpmil.workspace.library import Entry
from tpmil.workspace.models import model_key
from tpmil.workspace.results import Summary
from tpmil.workspace.task import Task
from tpmil.workspace.worklist import Row, select


def row(name, summary, label=""):
    return Row(Entry(name, Path(name), label=label), Task(demo_model_path()), summary, None)


ROWS = [
    row("a", Summary("new")),
    row("b", Summary("ok", "X", {"X": 0.9, "Y": 0.1}), label="x"),
    row("C", Summary("ok", "Y", {"X": 0.45, "Y": 0.55}), label="X"),
    row("d", Summary("unfamiliar", None, {"X": 0.5, "Y": 0.5})),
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
        ({"verdicts": ["agree"]}, ""),
    ],
)
def test_filters_and_orders(wanted, names):
    assert "".join(each.entry.name for each in select(ROWS, **wanted)) == names


def test_a_review_of_another_models_answer_is_judged_against_this_ones():
    agreed = SimpleNamespace(verdict="agree", label="X", model_key="another")
    verdicts = [replace(each, review=agreed).verdict for each in ROWS]
    assert verdicts == ["labelled", "agree", "disagree", "labelled"]
    agreed.model_key = model_key(demo_model_path())
    assert replace(ROWS[0], review=agreed).verdict == "agree"


def test_only_a_prediction_against_its_label_is_a_mistake():
    assert [each.mistaken for each in ROWS] == [False, False, True, False]
