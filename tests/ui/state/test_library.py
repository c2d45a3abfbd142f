"""What a shared app opens. `shared` is what it was started with, and `private` lies beside it."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from tests.model.test_clam import clam_weights
from tests.models import write_model, write_run
from tests.store.test_reviews import REVIEW
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.features.recipe import DEFAULT_RECIPE, Recipe
from tpmil.files import demo_model_path
from tpmil.pipeline.patterns import patterns_path
from tpmil.store.reviews import save_review
from tpmil.ui.state.allowlist import PathAllowlist
from tpmil.ui.state.demo import demo_project
from tpmil.ui.state.history import History
from tpmil.ui.state.library import Library, shared_allowlist
from tpmil.ui.state.project import Project


@pytest.fixture
def private(tmp_path):
    """Its name starts as the shared folder's does."""
    folder = tmp_path / "shared-not"
    folder.mkdir()
    for name in "secret.svs", "a.pt", "metrics.json":
        (folder / name).touch()
    (folder / "labels.csv").write_text("slide_id,label,name\na,A,Jane Roe\n")
    shutil.copy(demo_model_path(), folder / "model.safetensors")
    history = History(Library(PathAllowlist()))
    history.remember(Project(folder, folder / "model.safetensors"))
    history.add_evaluations([folder])
    save_review(folder / "secret.svs", replace(REVIEW, reviewer="The owner"))
    return folder


@pytest.fixture
def shared(tmp_path, private, monkeypatch):
    folder = tmp_path / "shared"
    folder.mkdir()
    (folder / "a.svs").touch()
    monkeypatch.setenv("TPMIL_SLIDES", str(folder))
    return folder


@pytest.fixture
def library(shared):
    return Library(shared_allowlist())


@pytest.fixture(params=["directly", "by dots", "by a link"])
def way_out(request, shared, private):
    (shared / ".link").symlink_to(private)
    ways = {"directly": private, "by dots": shared / ".." / private.name}
    return ways.get(request.param, shared / ".link")


def test_no_slides_features_sheet_or_model_are_opened_outside(library, shared, way_out):
    project = Project(shared, demo_model_path())
    for outside in {"slides": way_out}, {"features": way_out}, {"slides": way_out / "absent"}:
        with pytest.raises(TPMILError, match="is shared"):
            library.listing(replace(project, **outside))
    for name in "model.safetensors", "absent.safetensors", "":
        with pytest.raises(TPMILError, match="is shared"):
            library.run(way_out / name)
    project = replace(project, sheet=way_out / "labels.csv")
    assert "is shared" in library.listing(project).warnings[0]
    assert library.listing(project).records == [SlideRecord(shared / "a.svs")]
    assert library.sheet_columns(project).empty
    for read in library.evaluation, library.evaluations_in, partial(library.run_file, name="a.pt"):
        with pytest.raises(TPMILError, match="is shared"):
            read(way_out)
    assert library.children(way_out, [".svs"]) == [shared]


def test_links_that_lead_out_are_left_out_and_counted(library, shared, private):
    (shared / "inside.svs").symlink_to(shared / "a.svs")
    (shared / "file.svs").symlink_to(private / "secret.svs")
    (shared / "a.pt").symlink_to(private / "a.pt")
    (shared / "pieces.mrxs").touch()
    (private / "pieces").mkdir()
    (private / "pieces" / "Data0000.dat").touch()
    (shared / "pieces").symlink_to(private / "pieces")
    project = Project(shared, demo_model_path(), features=shared)
    assert [(e.name, e.features) for e in library.listing(project).records] == [
        ("a", None),
        ("inside", None),
    ]
    assert library.listing(project).warnings[0].endswith("left out: 3.")


def test_a_run_with_a_file_that_leads_out_is_refused(library, shared, private):
    (shared / "run").mkdir()
    (shared / "run" / "model.safetensors").symlink_to(private / "model.safetensors")
    with pytest.raises(TPMILError, match="is shared"):
        library.run(shared / "run")


def test_what_the_owner_had_open_is_neither_shown_nor_forgotten(library, shared, private):
    history = History(library)
    assert history.projects == [history.default_project] == [Project(shared)]
    assert (history.models, history.evaluations) == ([demo_model_path()], [])
    secret = SlideRecord(private / "secret.svs").key
    assert history.locate([*history.projects, Project(private, demo_model_path())], secret) is None
    assert history.readers == []
    owners = History(Library(PathAllowlist()))
    assert [each.slides for each in owners.projects] == [shared, private]
    assert owners.readers == ["The owner"]


@pytest.mark.parametrize("text", [None, "nothing,useful\n1,2\n"])
def test_a_missing_or_bad_sheet_is_named_and_the_slides_still_open(library, shared, text):
    if text:
        (shared / "labels.csv").write_text(text)
    listing = library.listing(Project(shared, demo_model_path(), shared / "labels.csv"))
    assert [record.name for record in listing.records] == ["a"]
    assert "labels.csv" in listing.warnings[0]


def test_a_runs_checkpoint_is_listed_and_opened_as_the_run(library, shared):
    run = write_run(shared / "run", {"a": "P1"})
    assert library.models_in(shared) == library.models_in(run / "model.safetensors") == [run]
    assert library.run(run / "model.safetensors").scorer_for("a").fold == 0


@pytest.mark.parametrize(("name", "whole"), [("fold_0", True), ("imported", False)])
def test_only_a_runs_own_checkpoint_shares_its_folder(private, monkeypatch, name, whole):
    write_run(private, {"a": "P1"})
    monkeypatch.setenv(
        "TPMIL_MODELS", str(model := write_model(private / f"{name}.safetensors", 0))
    )
    library = Library(shared_allowlist())
    assert library.run(model).path == model
    assert library.allowlist.allows(private / "secret.svs") == whole


def test_whether_a_folder_outside_is_empty_cannot_be_told(library, private):
    (private / "empty").mkdir()
    assert not library.features_fit(private / "empty", library.run(demo_model_path()).model)


def test_a_folders_count_has_every_kind_of_feature_file_and_no_sheet(library, shared):
    for name in "a.h5", "a.pt", "b.pt":
        (shared / name).touch()
    np.save(shared / "c.npy", np.full((5, 1024), 0.5, np.float32))
    (shared / "d.csv").write_text("0,1,2\n0.1,0.2,0.3\n")
    (shared / "labels.csv").write_text("slide_id,label\na,A\n")
    assert library.count_files(shared) == (1, 4)


def test_s2_is_listed_before_s10(library, shared):
    for name in "S10", "s2", "S1":
        (shared / f"{name}.svs").touch()
    records = library.listing(Project(shared, demo_model_path())).records
    assert [record.name for record in records] == ["a", "S1", "s2", "S10"]


def test_a_sheet_or_a_features_folder_that_matches_nothing_is_named(library, shared):
    (shared / "labels.csv").write_text("slide_id,label\nx,A\ny,B\n")
    (shared / "empty").mkdir()
    project = Project(shared, demo_model_path(), shared / "labels.csv", features=shared / "empty")
    assert library.listing(project).warnings == [
        "labels.csv names none of these slides.",
        "empty has no feature file for 1 of the 1 slides, which must be encoded: a.",
    ]


def test_labels_are_spelt_like_the_classes_that_they_stand_for(library, shared):
    first, second, *_ = library.run(demo_model_path()).model.classes
    for name in "bc":
        (shared / f"{name}.svs").touch()
    (shared / "labels.csv").write_text(f"slide_id,label\na,{first.upper()}\nb,LSCC\nc,other\n")
    pairs = ("LSCC", second), ("other", "a class of another model")
    project = Project(shared, demo_model_path(), shared / "labels.csv", label_map=pairs)
    assert [each.label for each in library.listing(project).records] == [first, second, "other"]


def test_clams_checkpoint_is_imported_only_from_and_for_the_shared_folders(
    library, shared, private, way_out
):
    answers = ("A", "B"), DEFAULT_RECIPE
    for folder in shared, private:
        torch.save(clam_weights(), folder / "clam.pt")
    owners = Library(PathAllowlist()).import_clam(private / "clam.pt", *answers)
    for refused in (
        lambda: library.clam_sizes(way_out / "clam.pt"),
        lambda: library.import_clam(way_out / "clam.pt", *answers),
        lambda: library.run(owners),
        lambda: library.patterns(Project(way_out)),
        lambda: library.run(patterns_path(private, None)),
        lambda: library.import_clam(shared / "clam.pt", ("A", "B"), Recipe("owner/name")),
    ):
        with pytest.raises(TPMILError, match="is shared"):
            refused()
    first = library.import_clam(shared / "clam.pt", *answers)
    second = library.import_clam(shared / "clam.pt", ("B", "A"), DEFAULT_RECIPE)
    assert [library.run(path).model.classes for path in (first, second)] == [("A", "B"), ("B", "A")]


def test_an_imported_model_pt_is_named_after_its_own_folder(library, shared):
    torch.save(clam_weights(), shared / "model.pt")
    imported = library.import_clam(shared / "model.pt", ("A", "B"), DEFAULT_RECIPE)
    assert library.run(imported).model.name.startswith("shared model")


def test_only_a_model_that_the_user_chose_goes_along_to_another_folder(tmp_path, monkeypatch):
    library, demo, mine = Library(PathAllowlist()), demo_project(), tmp_path / "mine"
    own, history = write_model(tmp_path / "own.safetensors", 0), History(library)
    assert history.default_project == demo
    assert history.moved_to(mine, demo).model is None
    assert history.moved_to(mine, replace(demo, model=own)).model == own
    monkeypatch.setenv("TPMIL_SLIDES", str(mine))
    assert History(library).default_project == Project(mine)
    history.remember(chosen := Project(mine, demo.model))
    assert History(library).default_project == history.moved_to(mine, Project(tmp_path)) == chosen

    monkeypatch.setenv("TPMIL_MODELS", str(own))
    assert History(library).default_project == Project(mine, own)
    assert history.moved_to(tmp_path, demo).model == own
    assert history.moved_to(tmp_path, Project(mine)).model is None


def test_a_sheet_is_not_blamed_while_its_folder_has_no_slides(tmp_path):
    """The demo's sheet is there before its first slide has been drawn."""
    (sheet := tmp_path / "labels.csv").write_text("slide_id,label\na,LUAD\n")
    assert Library(PathAllowlist()).listing(Project(tmp_path, sheet=sheet)).warnings == []
