"""What the browser asks of a slide's regions, and what it is told."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.drawing import PINK, PURPLE, draw, write_slide
from tests.models import write_colour_model
from tests.regions import corners, region
from tests.tasks import analysed, task_for
from tpmil.annotations.annotation import IGNORE, INCLUDE
from tpmil.errors import TPMILError
from tpmil.pipeline.patterns import patterns_path, stored_patterns
from tpmil.pipeline.slide.hidden_task import HiddenTask
from tpmil.pipeline.slide.task import plan_tasks
from tpmil.render.comparison_layer import comparison_layer
from tpmil.render.wording import probability
from tpmil.store import database
from tpmil.ui.regions import figures
from tpmil.ui.regions.changes import NotSaved, apply, hold_upload
from tpmil.ui.regions.listing import listing, region_classes, visible_regions
from tpmil.ui.state.history import history


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Ten patches by four, of 32 px. The left six columns are Tumour, and the rest Normal."""
    folder, size = tmp_path_factory.mktemp("regions"), (320, 128)
    pink, purple = (draw(size, blobs=[(0.5, 0.5, 9, colour)]) for colour in (PINK, PURPLE))
    slide = write_slide(folder / "a.tiff", np.hstack([pink[:, :192], purple[:, 192:]]))
    return slide, write_colour_model(folder / "colour.safetensors")


@pytest.fixture
def task(files):
    return task_for(*files)


def send(task, action, *edges, author="A", **others):
    rings = {"rings": [[corners(*edges)]]} if edges else {}
    return apply(task, {"action": action, "author": author, **rings, **others})


def state(task):
    return [(r.number, r.name, r.author, r.shape) for r in visible_regions(task)]


def test_a_region_stays_its_authors_however_they_spell_their_name(task):
    send(task, "add", 0, 0, 100, 100, name="Tumour", author="Dr. Ng")
    assert [listing(task, (), name)[0]["isMine"] for name in ("dr ng", "Dr Roy")] == [True, False]
    send(task, "edit", number=1, name="Stroma", author="dr ng")
    assert state(task)[0][1:3] == ("Stroma", "Dr. Ng")


def test_every_change_gives_the_change_that_undoes_it(task):
    steps = [
        ("add", (0, 0, 100, 100), {"name": " tumour "}, 10_000),
        ("plus", (100, 0, 150, 100), {"number": 1}, 15_000),
        ("minus", (10, 10, 20, 20), {"number": 1}, 14_900),
        ("toggle", (10, 10, 20, 20), {"number": 1}, 15_000),
        ("toggle", (0, 0, 50, 100), {"number": 1}, 10_000),
        ("edit", (0, 0, 30, 30), {"number": 1}, 900),
        ("edit", (), {"number": 1, "name": "other tissue"}, 900),
        ("minus", (0, 0, 99, 99), {"number": 1}, 0),
    ]
    done = []
    for action, edges, others, area in steps:
        done.append((state(task), send(task, action, *edges, **others).undo))
        assert sum(each.shape.area for each in visible_regions(task)) == area
    assert (done[1][0][0][1], done[-1][0][0][1]) == ("Tumour", "negative")
    for before, undo in reversed(done):
        send(task, **undo)
        assert state(task) == before


def test_a_region_stays_in_its_authors_name_and_a_blind_reader_sees_only_their_own(task):
    send(task, "add", 0, 0, 9, 9, name="Lymphoma")
    send(task, "add", 0, 0, 20, 20, name="Stroma", author="B")
    before, blind = state(task), HiddenTask.of(task, "B")
    with pytest.raises(TPMILError, match="drawn by A"):
        send(task, "plus", 0, 0, 50, 50, number=1, author="B")
    assert send(blind, "delete", numbers=[1], author="B").numbers == []
    assert state(task) == before
    for seen, expected in (task, True), (blind, False):
        sent = str([listing(seen, ()), region_classes(seen, [task.record])])
        assert "Stroma" in sent and ("Lymphoma" in sent) == expected


def test_without_a_models_classes_the_sheets_labels_are_offered(task):
    send(task, "add", 0, 0, 9, 9, name="Abscess")
    records = [replace(task.record, label=label) for label in ("Squamous", "", "Carcinoid")]
    patterns = stored_patterns(patterns_path(task.record.source.parent, None))
    unlearnt = plan_tasks(patterns, records)[0]
    assert region_classes(unlearnt, records)[:3] == ["Carcinoid", "Squamous", "Abscess"]
    assert "Carcinoid" not in region_classes(task, records)


def test_a_change_has_the_worklist_read_its_slide_again(task):
    history().visits.pop(task.record.key, None)
    send(task, "add", 0, 0, 99, 99, name=IGNORE)
    assert task.record.key in history().visits


def test_an_import_signs_only_the_regions_of_other_programs(task):
    send(task, "add", 0, 0, 9, 9, name="", author="")
    upload = hold_upload(task, [*visible_regions(task), region("Stroma", 0, 0, 20, 20)])
    send(task, "import", upload=upload, names={}, author="B")
    assert [each[1:3] for each in state(task)] == [("", ""), ("Stroma", "B")]


def test_an_outline_is_sent_only_to_a_browser_that_lacks_it(task):
    send(task, "add", 0, 0, 200, 100, name="")
    (row,) = listing(task, ())
    assert row["area"] == "0.005 mm²" and len(row["rings"][0][0]) == 5
    assert "rings" not in listing(task, {row["shape"]})[0]


def test_an_outline_that_the_store_cannot_take_is_to_be_sent_again(task, monkeypatch):
    def full(*_):
        raise TPMILError("The disk is full.")

    with pytest.raises(TPMILError, match="encloses nothing") as refusal:
        send(task, "add", 0, 0, 0, 9, name="")
    assert not isinstance(refusal.value, NotSaved)
    monkeypatch.setattr(database, "write", full)
    with pytest.raises(NotSaved, match="disk is full"):
        send(task, "add", 0, 0, 9, 9, name="")


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=12,
)
ACTIONS = ["add", "import", "delete", "restore", "edit", "plus", "minus", "toggle"]
FIELDS = "name", "author", "number", "numbers", "rings", "patches", "upload", "names"


@settings(deadline=None, suppress_health_check=list(HealthCheck), max_examples=200)
@given(st.sampled_from(ACTIONS), st.dictionaries(st.sampled_from(FIELDS), ANY, max_size=2))
def test_a_message_of_any_form_is_carried_out_or_gets_a_sentence(task, action, odd):
    sound = {"name": "x", "author": "A", "number": 1, "numbers": [1], "upload": "", "names": {}}
    try:
        apply(task, {"action": action, "rings": [[corners(0, 0, 9, 9)]], **sound, **odd})
    except TPMILError as error:
        assert error.message.endswith(".")
    assert all(each.shape.is_valid and each.shape.area for each in visible_regions(task))


def card_of(task, number):
    regions = visible_regions(task)
    sections = figures.card(task, regions[number - 1], regions, 0.5)
    return [{row["name"]: row["text"] for row in each.get("rows", [])} for each in sections]


def test_a_card_weighs_patches_by_overlap_and_foretells_what_ignoring_gives(task, files):
    before = analysed(*files)
    send(task, "add", 4, 4, 12, 12, name="")  # It holds the centre of no patch.
    own, resembles, _ = card_of(task, 1)
    assert (own["Area"], resembles) == ("0.000016 mm²", {"Tumour": "100%"})

    send(task, "add", 0, 0, 200, 256, name="")
    own, resembles, without = card_of(task, 2)
    assert (own["Share analysed"], resembles) == ("50%", {"Tumour": "96%", "Other tissue": "4%"})
    send(task, "edit", number=2, name=IGNORE)
    after = analysed(*files)
    assert (before.prediction, after.prediction) == ("Tumour", "Normal")
    assert without["Tumour"] == " → ".join(probability(a.probabilities[1]) for a in (before, after))


def test_a_card_offers_include_only_where_it_would_help(task, files):
    send(task, "add", 0, 0, 64, 64, name=IGNORE)
    send(task, "add", 8, 8, 40, 40, name="")
    send(task, "add", 400, 0, 404, 4, name=INCLUDE)
    send(task, "add", 400, 0, 500, 99, name="")
    analysed(*files)
    regions, task = visible_regions(task), task_for(*files)
    notes = [figures.card(task, each, regions, 0.5)[0]["note"] for each in regions[1:]]
    assert "overlaps an Ignore region" in notes[0] and "cover over half" in notes[1]
    assert ["Include" in note for note in notes] == [False, False, True]


def test_the_comparison_shows_each_way_in_which_map_and_outlines_differ(task, files):
    analysis = analysed(*files)
    assert send(task, "add", name="Normal", patches=[0, 9]).numbers == [1]
    send(task, "add", 128, 32, 256, 64, name="tumor")
    layer = comparison_layer(analysis, task.model, visible_regions(task))
    assert layer.levels.reshape(4, 10)[:2].tolist() == [
        [2, 3, 3, 3, 3, 3, 4, 4, 4, 0],
        [3, 3, 3, 3, 0, 0, 1, 1, 4, 4],
    ]
    assert "50%" in layer.caption and layer.colours[4, 3] == 0


def test_an_unfamiliar_slides_card_gives_no_probability(task, files, monkeypatch):
    unfamiliar = replace(analysed(*files), unfamiliar=True)
    monkeypatch.setattr(type(task), "analysis", lambda _: unfamiliar)
    send(task, "add", 0, 0, 64, 64, name="")
    assert "→" not in str(card_of(task, 1))
