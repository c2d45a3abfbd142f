from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

from tests.cohorts import write_cohort
from tpmil.cohort.sheets import read_sheet
from tpmil.errors import TPMILError
from tpmil.pipeline.training.request import TrainRequest
from tpmil.ui.state.allowlist import PathAllowlist
from tpmil.ui.state.library import Library, shared_allowlist
from tpmil.ui.state.trainings import Trainings

PRIVATE = Library(PathAllowlist())


@pytest.fixture
def cohort(tmp_path, idle_workers):
    write_cohort(tmp_path / "cohort")
    return tmp_path / "cohort"


def request_for(trainings, cohort, name="lung", **changes):
    features, out = cohort / "features", trainings.folder_for_run(name)
    return replace(TrainRequest(features, (), (cohort / "labels.csv",), features, out), **changes)


def phases(trainings):
    return {each.name: "active" if each.active else each.phase for each in trainings.all()}


def test_two_tabs_start_one_run_and_other_settings_get_another_folder(cohort):
    with closing(Trainings(PRIVATE)) as trainings, ThreadPoolExecutor(2) as tabs:
        asked = [request_for(trainings, cohort, name) for name in ("lung", "lung")]
        assert list(tabs.map(trainings.start, asked)) == ["lung", "lung"]
        with pytest.raises(TPMILError, match="already a model called “lung”"):
            trainings.start(replace(asked[0], folds=3))
        assert trainings.start(request_for(trainings, cohort, folds=3)) == "lung 2"
        assert trainings.folder_for_run("../a/b:").parent == PRIVATE.runs


def test_after_a_restart_only_what_was_under_way_goes_on(cohort):
    with closing(Trainings(PRIVATE)) as trainings:
        for folds, name in enumerate(("cancelled", "going"), 2):
            trainings.start(request_for(trainings, cohort, name, folds=folds))
        trainings.cancel(next(each for each in trainings.all() if each.name == "cancelled"))
    (damaged := PRIVATE.runs / "damaged" / "inputs").mkdir(parents=True)
    (damaged / "request.json").write_text("{")
    with closing(Trainings(PRIVATE)) as trainings:
        assert phases(trainings) == {"cancelled": "cancelled", "going": "active"}
        for training in trainings.all():
            (trainings.cancel if training.active else trainings.resume)(training)
    with closing(Trainings(PRIVATE)) as trainings:
        assert phases(trainings) == {"cancelled": "active", "going": "cancelled"}


def test_visitors_train_only_if_allowed_and_only_on_what_is_shared(cohort, tmp_path, monkeypatch):
    with closing(Trainings(PRIVATE)) as owners:
        owners.start(request_for(owners, cohort, "the owner's"))
    monkeypatch.setenv("TPMIL_SLIDES", str(cohort))
    shared = Library(shared_allowlist())
    assert not shared.allowlist.allows(PRIVATE.runs / "the owner's")

    with monkeypatch.context() as patch:
        patch.setenv("TPMIL_ALLOW_TRAINING", "1")
        with closing(Trainings(shared)) as trainings:
            (private := tmp_path / "private.csv").write_text("slide_id,label\n")
            for outside in {"labels": (private,)}, {"slides": (private,)}, {"features": tmp_path}:
                with pytest.raises(TPMILError, match="opens only the folders"):
                    trainings.start(request_for(trainings, cohort, **outside))
            for read in shared.label_columns, lambda paths: shared.labels(paths, "label"):
                with pytest.raises(TPMILError, match="opens only the folders"):
                    read((cohort / "labels.csv", private))
            trainings.start(request_for(trainings, cohort))

    with closing(Trainings(shared)) as trainings:
        (training,) = trainings.all()
        for action, what in (
            (trainings.start, request_for(trainings, cohort, folds=3)),
            (trainings.cancel, training),
            (trainings.resume, training),
        ):
            with pytest.raises(TPMILError, match="has not allowed"):
                action(what)
        assert phases(trainings) == {"lung": "cancelled"}

    monkeypatch.setenv("TPMIL_ALLOW_TRAINING", "1")
    with closing(Trainings(shared)) as trainings:
        trainings.resume(training)
    (cohort / "features" / "link.pt").symlink_to(private)
    with closing(Trainings(shared)) as trainings:
        assert phases(trainings) == {"lung": "failed"}


def test_runs_share_features_unless_the_sample_differs_or_a_slide_has_gone(cohort):
    trainings = Trainings(PRIVATE)
    request = request_for(trainings, cohort, sample=1000)
    (folder := trainings.folder_for_features(request, ["a"])).mkdir(parents=True)
    (folder / "a.h5").touch()
    assert trainings.folder_for_features(replace(request, folds=3), ["a", "b"]) == folder
    assert trainings.folder_for_features(replace(request, sample=None), ["a"]) != folder
    assert trainings.folder_for_features(request, ["b"]) != folder


def test_labels_from_reviews_read_back_as_they_were_given():
    labels = pd.DataFrame({"slide_id": ["-a", "007"], "label": ["=1+1", "+ve"]})
    sheet = Trainings(PRIVATE).sheet_of(labels)
    assert "'=1+1" in sheet.read_text()
    assert read_sheet(sheet).rows[["slide_id", "label"]].values.tolist() == labels.values.tolist()
