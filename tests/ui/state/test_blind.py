"""What a blind reader is given before and after they answer. The Viewer's tests watch the wire."""

from dataclasses import replace
from datetime import datetime

import pytest

from tests.regions import region
from tpmil.analysis.review import Review
from tpmil.store.annotations import add_annotations
from tpmil.store.reviews import save_review
from tpmil.ui.state import blind, reader


def answer(task, name):
    now = datetime.now().astimezone()
    save_review(task.record.source, Review("s", "", "labelled", "A", "", name, now, "", "", ""))


@pytest.fixture
def task(tasks, monkeypatch):
    """A labelled slide that a colleague has reviewed and drawn on."""
    monkeypatch.setattr(reader, "is_blind", lambda: True)
    monkeypatch.setattr(reader, "name", lambda: "Reader")
    task = replace(tasks[0], record=replace(tasks[0].record, label="Secret"))
    answer(task, "Colleague")
    add_annotations(task.record.source, [region("Secret", 0, 0, 9, 9, author="Colleague")])
    return task


def given(task):
    (record,), (shown,) = blind.screen_records([task.record]), blind.screen_tasks([task])
    return {
        "label": record.label,
        "label of the task": shown.record.label,
        "reviews": blind.opinions_on(shown),
        "reviews of the folder": blind.opinions([record]),
        "regions": blind.regions_on(shown),
        "classes": blind.region_names(shown, [record]),
    }


def test_the_label_and_a_colleagues_work_are_hidden_until_the_reader_has_answered(task):
    assert [name for name, value in given(task).items() if value] == []
    assert "Secret" not in str(blind.screen_warnings(["The label “Secret” is unknown."]))
    answer(task, "Reader")
    assert all(given(task).values())
