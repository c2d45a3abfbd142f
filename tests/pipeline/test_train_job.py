"""The Train page's work, without the page: its preview, its estimate and its job."""

import shlex
import shutil
from dataclasses import replace

import pandas as pd
import pytest
import torch

from tests.cohorts import write_site_cohort
from tests.drawing import corrupt_tile, draw, write_slide
from tests.tasks import ALL_TISSUE, analysed
from tpmil.analysis.outcome import Outcome
from tpmil.cohort.records import make_records
from tpmil.cohort.sheets import read_sheet
from tpmil.errors import TPMILError
from tpmil.features.recipe import DEFAULT_ENCODER
from tpmil.jobs.job import attempt
from tpmil.model.run import read_settings
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.pipeline.training.estimate import estimate
from tpmil.pipeline.training.job import TrainJob, damaged_slides, failed_slides
from tpmil.pipeline.training.measure import MeasureJob, Measurements
from tpmil.pipeline.training.preview import preview_run
from tpmil.pipeline.training.request import (
    REQUEST,
    TrainRequest,
    classes_option,
    default_sample,
    load_request,
    save_request,
)
from tpmil.progress import Stopped, ignore_progress
from tpmil.tables import read_table

NAMES = [f"s{number}" for number in range(8)]


class Crash(BaseException):
    pass


@pytest.fixture(autouse=True)
def workers_in_this_process(monkeypatch):
    class Here:
        def run(self, job, progress, stop):
            try:
                return attempt(job, progress)
            except Crash:
                raise TPMILError("The work stopped unexpectedly.") from None

        def close(self):
            pass

    monkeypatch.setattr("tpmil.pipeline.training.job.Worker", Here)


@pytest.fixture
def wanted(tmp_path):
    """Eight slides of two patches each, and the quickest method."""
    slides = [
        write_slide(
            tmp_path / "slides" / f"{name}.tiff", draw((512, 256), blobs=ALL_TISSUE, seed=n)
        )
        for n, name in enumerate(NAMES)
    ]
    sheet = tmp_path / "labels.csv"
    pd.DataFrame({"slide_id": NAMES, "label": list("AB" * 4)}).to_csv(sheet, index=False)
    places = tmp_path / "features", tmp_path / "run"
    return TrainRequest(slides[0].parent, tuple(slides), (sheet,), *places, method="mean", folds=2)


@pytest.fixture
def encoding_only(monkeypatch):
    monkeypatch.setattr("tpmil.pipeline.training.job.train", lambda **arguments: None)


def crash_on(monkeypatch, names):
    from tpmil.pipeline.extract import ExtractJob

    def run(job, progress, run=ExtractJob.run):
        if job.record.slide_id in names:
            raise Crash
        return run(job, progress)

    monkeypatch.setattr(ExtractJob, "run", run)


def preview_of(request, names=NAMES, unusable=()):
    sheet = read_sheet(request.labels, request.label_column, request.classes, request.group_by)
    return preview_run(sheet, names, request.folder, "feature file", request.options, unusable)


def test_the_preview_has_the_folds_and_notes_of_the_run_that_its_command_makes(tmp_path, tpmil):
    write_site_cohort(tmp_path, sites=8)
    (tmp_path / "features" / "s0-0.pt").rename(tmp_path / "features" / "stray.pt")
    features, out = tmp_path / "features", tmp_path / "it's a run"
    request = TrainRequest(features, (), (tmp_path / "labels.csv",), features, out)
    request = replace(request, group_by="site", method="mean", classes="B+ or C=B,A")
    preview = preview_of(request, [path.stem for path in features.iterdir()])
    (command,) = request.commands
    assert "A: 15 slides, 15 patients" in tpmil(*shlex.split(command)[1:], "--workers", 1).said
    assert preview.by_class().to_dict("list") == {"slides": [15, 16], "patients": [15, 16]}
    assert preview.by_site().loc["00"].tolist() == [3, 3, 0]
    assert list(preview.notes) == read_settings(out)["notes"] and len(preview.notes) > 2
    tested = read_table(out / "splits.csv").query("role == 'test'").groupby("fold").slide_id
    assert [split.test for split in preview.design.splits] == [tuple(ids) for _, ids in tested]


def test_slides_that_fail_or_crash_are_named_and_the_rest_make_the_model(wanted, monkeypatch):
    wanted.slides[2].write_bytes(b"not a slide")
    crash_on(monkeypatch, {"s5"})
    corrupt_tile(write_slide(wanted.slides[0], draw((1024, 512), blobs=ALL_TISSUE)), 0, 0)
    TrainJob(save_request(wanted).request).run(ignore_progress)
    failed = failed_slides(wanted.out)
    assert list(failed) == ["s2", "s5"] and "stopped unexpectedly" in failed["s5"]
    assert list(damaged_slides(wanted.out)) == ["s0"]
    assert set(read_table(wanted.out / "predictions.csv").slide_id) == set(NAMES) - set(failed)


def test_three_slides_in_a_row_that_crash_stop_only_the_first_try(
    wanted, monkeypatch, encoding_only
):
    crash_on(monkeypatch, {"s2", "s3", "s4"})
    with pytest.raises(TPMILError, match="stopped unexpectedly"):
        TrainJob(wanted).run(ignore_progress)
    TrainJob(wanted).run(ignore_progress)
    assert list(failed_slides(wanted.out)) == ["s2", "s3", "s4"]


def test_a_crash_is_not_blamed_on_the_slides_under_way_beside_it(wanted, monkeypatch):
    def overlapping(slides, on_slide, **arguments):
        for number, record in enumerate(make_records(slides)):
            if wanted.slides[4] in slides[number : number + 3]:
                raise Crash
            on_slide(record, Outcome("ok", patches=1))

    monkeypatch.setattr("tpmil.pipeline.training.job.extract", overlapping)
    monkeypatch.setattr("tpmil.pipeline.training.job.train", lambda **arguments: None)
    TrainJob(wanted).run(ignore_progress)
    assert list(failed_slides(wanted.out)) == ["s4"]


def test_a_stopped_job_encodes_nothing_twice(wanted, encoded, encoding_only):
    def stop(step):
        if step.done >= 3:
            raise Stopped

    with pytest.raises(Stopped):
        TrainJob(wanted).run(stop)
    steps = []
    TrainJob(wanted).run(steps.append)
    shares = [step.fraction for step in steps if step.total]
    assert sum(encoded) == 16 and shares[0] >= 2 / 8 and shares[-1] == 1


def test_a_slide_that_now_fails_is_not_learnt_from_its_old_features(wanted, encoded, encoding_only):
    def features_after(name):
        TrainJob(replace(wanted, out=wanted.out / name)).run(ignore_progress)
        return {path.stem for path in wanted.features.glob("[!.]*.h5")}

    assert features_after("first") == set(NAMES)
    away = wanted.slides[0].rename(wanted.folder.parent / "away")
    assert features_after("second") == set(NAMES[1:])
    away.rename(wanted.slides[0])
    assert features_after("third") == set(NAMES) and sum(encoded) == 16


def test_a_fault_that_is_not_the_slides_stops_the_job(wanted, monkeypatch, encoding_only):
    with monkeypatch.context() as patch, pytest.raises(TPMILError, match="stopped unexpectedly"):
        crash_on(patch, set(NAMES))
        TrainJob(wanted).run(ignore_progress)
    assert len(failed_slides(wanted.out)) == 2
    wanted.slides[0].write_bytes(b"not a slide")
    with monkeypatch.context() as patch, pytest.raises(TPMILError, match="is full"):
        usage = shutil.disk_usage(wanted.folder)
        patch.setattr("shutil.disk_usage", lambda _: usage._replace(free=0))
        TrainJob(wanted).run(ignore_progress)
    shutil.rmtree(wanted.folder)
    with pytest.raises(TPMILError, match="have gone"):
        TrainJob(wanted).run(ignore_progress)
    assert not failed_slides(wanted.out)


def test_a_saved_request_keeps_its_labels_when_the_sheet_changes(wanted):
    labels, identity = wanted.labels[0].read_bytes(), wanted.identity()
    assert replace(wanted, out=wanted.out / "other").identity() == identity
    save_request(wanted)
    wanted.labels[0].write_bytes(labels.replace(b"s0,A", b"s0,B"))
    saved = load_request(wanted.out / REQUEST)
    assert saved.request.labels[0].read_bytes() == labels
    assert replace(saved.request, labels=wanted.labels) == wanted
    assert saved.identity == identity != wanted.identity()


def test_measuring_finds_what_is_stored_and_what_cannot_be_encoded(wanted, tmp_path):
    analysed(wanted.slides[1])
    write_slide(wanted.slides[3], mpp=None)
    records = tuple(make_records(wanted.slides))
    job = MeasureJob(records, DEFAULT_ENCODER, "tpmil", EncoderOptions(), tmp_path, "")
    job.run(ignore_progress)
    measured = job.result()
    assert list(measured.unusable) == ["s3"] and "--" not in measured.unusable["s3"]
    assert measured.width == 1024 and measured.step_seconds > 0
    cost = estimate(wanted, preview_of(wanted, unusable=["s3"]), measured)
    assert (cost.new_patches, cost.stored_patches) == (12, 2)
    assert cost.encoding_seconds > 12 * measured.patch_seconds > 0


def test_the_estimate_follows_the_sample_and_counts_the_copies_of_whole_slides(wanted, monkeypatch):
    usage = shutil.disk_usage(wanted.folder)._replace(free=500 * 10**6)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    sizes = (20_000,) * 8, (20_000, 1000, *[0] * 6), ("",) * 8
    measured = Measurements(tuple(NAMES), *sizes, "", 1024, patch_seconds=0.01, step_seconds=0.02)
    whole = replace(wanted, method=None)
    sample, whole = (
        estimate(each, preview_of(each), measured) for each in (replace(whole, sample=1000), whole)
    )
    assert (sample.encoding_seconds, whole.encoding_seconds) == pytest.approx((60, 1390))
    assert whole.bytes - sample.bytes == 8 * 1024 * (4 * 19_000 + 2 * 20_000)
    assert (sample.missing_bytes, whole.missing_bytes) == (0, whole.bytes - usage.free)
    assert sample.training_seconds > 2 * 20 * 100 * 0.02


def test_only_a_cpu_samples_by_default_and_never_against_normal_slides():
    cases = ("cpu", None), ("cpu", "Normal"), ("cuda", None)
    assert [default_sample(torch.device(on), normal) for on, normal in cases] == [1000, None, None]


def test_any_labels_can_be_merged_renamed_or_left_out():
    same = {label: label for label in ("HER2+", "Carcinoma, NOS", "1")}
    assert classes_option(same) is None
    merged = same | {"1": "HER2+"}
    assert classes_option(merged) == "HER2+=HER2++1,Carcinoma, NOS"
    with pytest.raises(TPMILError, match="two classes"):
        classes_option(merged | {"Carcinoma, NOS": ""})
    with pytest.raises(TPMILError, match="without a comma"):
        classes_option(same | {"1": "Carcinoma, NOS"})
