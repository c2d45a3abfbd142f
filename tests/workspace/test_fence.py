"""What a shared app opens. `shared` is what it was started with, and `private` lies beside it."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from tpmil.errors import TPMILError
from tpmil.files import demo_model_path
from tpmil.workspace.fence import FENCE
from tpmil.workspace.library import (
    Choice,
    Entry,
    entries_of,
    fenced_off,
    sheet_columns,
    sheet_problem,
)
from tpmil.workspace.models import cached_run
from tpmil.workspace.settings import Settings
from tpmil.workspace.workspace import Workspace, confine


@pytest.fixture
def private(tmp_path):
    """Its name starts as the shared folder's does."""
    folder = tmp_path / "shared-not"
    folder.mkdir()
    for name in "secret.svs", "a.pt", "metrics.json":
        (folder / name).touch()
    (folder / "labels.csv").write_text("slide_id,label,name\na,A,Jane Roe\n")
    shutil.copy(demo_model_path(), folder / "model.safetensors")
    Settings().remember(Choice(folder, folder / "model.safetensors"))
    Settings().add_evaluations([folder])
    Settings().reviewer = "The owner"
    return folder


@pytest.fixture
def shared(tmp_path, private, monkeypatch):
    folder = tmp_path / "shared"
    folder.mkdir()
    (folder / "a.svs").touch()
    monkeypatch.setenv("TPMIL_SLIDES", str(folder))
    monkeypatch.setattr(FENCE, "roots", [])
    confine()
    return folder


@pytest.fixture(params=["directly", "by dots", "by a link"])
def way_out(request, shared, private):
    (shared / ".link").symlink_to(private)
    ways = {"directly": private, "by dots": shared / ".." / private.name}
    return ways.get(request.param, shared / ".link")


def test_no_slides_features_sheet_or_model_are_opened_outside(shared, way_out):
    choice = Choice(shared, demo_model_path())
    for outside in {"slides": way_out}, {"features": way_out}, {"slides": way_out / "absent"}:
        with pytest.raises(TPMILError, match="is shared"):
            entries_of(replace(choice, **outside))
    for name in "model.safetensors", "absent.safetensors", "":
        with pytest.raises(TPMILError, match="is shared"):
            cached_run(way_out / name)
    choice = replace(choice, sheet=way_out / "labels.csv")
    assert "is shared" in sheet_problem(choice)
    assert entries_of(choice) == [Entry("a", shared / "a.svs")]
    assert sheet_columns(choice, []).empty


def test_links_that_lead_out_are_left_out_and_counted(shared, private):
    (shared / "inside.svs").symlink_to(shared / "a.svs")
    (shared / "file.svs").symlink_to(private / "secret.svs")
    (shared / "a.pt").symlink_to(private / "a.pt")
    (shared / "pieces.mrxs").touch()
    (private / "pieces").mkdir()
    (private / "pieces" / "Data0000.dat").touch()
    (shared / "pieces").symlink_to(private / "pieces")
    choice = Choice(shared, demo_model_path(), features=shared)
    assert [(e.name, e.features) for e in entries_of(choice)] == [("a", None), ("inside", None)]
    assert fenced_off(choice) == 3


def test_a_run_with_a_file_that_leads_out_is_refused(shared, private):
    (shared / "run").mkdir()
    (shared / "run" / "model.safetensors").symlink_to(private / "model.safetensors")
    with pytest.raises(TPMILError, match="is shared"):
        cached_run(shared / "run")


def test_what_the_owner_had_open_is_neither_shown_nor_forgotten(shared, private, idle_workers):
    with closing(Workspace()) as workspace:
        choice = workspace.last_choice()
        assert workspace.settings.recent == [choice] == [Choice(shared, demo_model_path())]
        assert workspace.known_models() == [demo_model_path()]
        assert workspace.known_evaluations() == []
        assert workspace.follow(choice, Entry("secret", private / "secret.svs").key, None) is None
        workspace.settings.reviewer = "A visitor"
        assert workspace.settings.reviewer == ""
    FENCE.roots = []
    assert [each.slides for each in Settings().recent] == [shared, private]
    assert Settings().reviewer == "The owner"
