import os
import pickle
import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from tests.drawing import PINK, corrupt_tile, draw, write_slide
from tests.models import write_model, write_quick_model
from tests.slides.test_tissue import PENS, section, with_stroke
from tests.tasks import ALL_TISSUE, analysed, task_for
from tpmil import versions
from tpmil.analysis.outcome import Outcome
from tpmil.errors import TPMILError, UnreadableRegion
from tpmil.features.extraction import Extraction
from tpmil.features.files import read_bag, write_bag
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.files import demo_model_path
from tpmil.jobs.job import attempt
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.pipeline.slide.analyse import AnalyseJob, analyse_slide
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.pipeline.slide.provisional_map import provisional_of
from tpmil.progress import Stopped, ignore_progress
from tpmil.slides.identity import content_key
from tpmil.slides.slide import Corrections, Slide, open_slide
from tpmil.store.corrections import save_corrections
from tpmil.store.keys import fingerprint, key_of
from tpmil.store.results import load_sample
from tpmil.tables import read_table
from tpmil.ui.server.served import url_of


def test_a_stopped_analysis_shows_a_whole_map_and_goes_on_to_the_same_result(
    tmp_path, encoded, monkeypatch
):
    path = write_slide(tmp_path / "a.tiff", draw((1280, 1024), blobs=ALL_TISSUE))
    task = task_for(path, model := write_quick_model(tmp_path / "m.safetensors"))
    # Whether a second map is due before the stop depends on the clock, so the first must do.
    monkeypatch.setattr("tpmil.pipeline.slide.provisional_map._FIRST_PATCHES", 32)

    def stop_halfway(progress):
        if progress.done >= 40:
            raise Stopped

    with pytest.raises(Stopped):
        AnalyseJob(task).run(stop_halfway)
    assert task.outcome() is None
    assert len(provisional_of(task)) == 80
    assert 32 <= len(np.unique(provisional_of(task).scores)) <= 40
    # Going row by row, the rows not yet reached would all repeat the last one that was.
    rows = provisional_of(task).scores.reshape(8, 10)
    assert (rows[4] != rows[7]).all()

    encoded.clear()
    resumed = analysed(path, model)
    assert sum(encoded) == 40
    assert provisional_of(task) is None
    monkeypatch.setenv("TPMIL_HOME", str(tmp_path / "another home"))
    np.testing.assert_allclose(resumed.scores, analysed(path, model).scores, atol=1e-4)


def test_a_slide_replaced_under_its_name_is_analysed_again(tmp_path):
    path = write_slide(tmp_path / "a.tiff", draw((768, 512), seed=1), compression=None)
    before, stat = analysed(path), path.stat()
    write_slide(path, draw((768, 512), seed=2), compression=None)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
    assert not np.allclose(analysed(path).scores[:4], before.scores[:4])


def test_a_renamed_slide_is_not_encoded_again(tmp_path, encoded):
    path = write_slide(tmp_path / "a.tiff", draw((512, 512)))
    before = analysed(path)
    encoded.clear()
    after = analysed(path.rename(tmp_path / "b.tiff"))
    assert (after.slide_id, encoded) == ("b", [])
    np.testing.assert_array_equal(after.probabilities, before.probabilities)


def test_cached_features_serve_only_their_own_scale_and_precision(tmp_path, encoded, monkeypatch):
    path = write_slide(tmp_path / "a.tiff", draw((512, 512), blobs=ALL_TISSUE))

    def encodes(**settings):
        encoded.clear()
        AnalyseJob(task_for(path, **settings)).run(ignore_progress)
        return bool(encoded)

    with monkeypatch.context() as patch:  # So small a slide would not be worth quantising.
        bag = Extraction.bag
        patch.setattr(Extraction, "bag", lambda self: replace(bag(self), precision="int8"))
        assert encodes(precision="int8")
    assert encodes()
    assert encodes(corrections=Corrections(0.4))
    assert not encodes(corrections=Corrections(0.4), precision="int8")


def test_a_fast_result_that_came_out_at_full_precision_counts_as_a_full_one(tmp_path, encoded):
    task = task_for(write_slide(tmp_path / "a.tiff", draw((512, 512))))
    AnalyseJob(replace(task, options=EncoderOptions(precision="int8"))).run(ignore_progress)
    assert len(task.analysis()) == sum(encoded)


def test_a_slide_without_a_scale_asks_for_one_and_has_not_failed(tmp_path):
    task = task_for(write_slide(tmp_path / "a.tiff", draw((512, 512)), mpp=None))
    assert attempt(AnalyseJob(task), ignore_progress).status == "no_scale"
    assert task.outcome().status == "no_scale"
    assert replace(task, corrections=Corrections(0.5)).outcome() is None


def test_features_of_another_scan_with_the_same_name_are_refused(tmp_path):
    path = write_slide(tmp_path / "a.tiff", draw((768, 512), seed=1))
    with open_slide(path) as slide:
        write_bag(analyse_slide(task_for(path), slide)[1], tmp_path / "a.h5")
    AnalyseJob(task_for(path, features=tmp_path / "a.h5")).run(ignore_progress)
    write_slide(path, draw((768, 512), seed=2))
    with pytest.raises(TPMILError, match=r"a\.h5 was made from another scan"):
        AnalyseJob(task_for(path, features=tmp_path / "a.h5")).run(ignore_progress)


def test_a_partial_result_stays_until_its_lost_patches_have_been_tried_again(
    tmp_path, monkeypatch, encoded
):
    task, read = task_for(write_slide(tmp_path / "a.tiff")), Slide.read

    def flaky(slide, box, size):
        if box.y == 256:
            raise UnreadableRegion("The share went away.")
        return read(slide, box, size)

    with monkeypatch.context() as patch:
        patch.setattr(Slide, "read", flaky)
        partial = analysed(task.record.slide)
    address, meanwhile = url_of(task), []
    encoded.clear()
    AnalyseJob(task, again=True).run(lambda _: meanwhile.append(task.outcome().lost))
    assert set(meanwhile) == {partial.lost} == {sum(encoded)} != {0}
    assert len(task.analysis()) == len(partial) + partial.lost
    assert url_of(task) != address  # Or a browser would keep its pictures of the old numbers.


def test_an_edit_between_the_sampled_bytes_is_noticed_and_a_copy_is_not_one(tmp_path, encoded):
    pixels = draw((2048, 1536), blobs=[(0.5, 0.5, 0.15, PINK)])
    path = write_slide(tmp_path / "a.tiff", pixels, downsamples=(1,), compression=None)
    analysed(path)
    encoded.clear()
    copy = shutil.copy(path, tmp_path / "b.tiff")
    assert analysed(copy) and encoded == []
    with copy.open("r+b") as file:
        file.seek(200_000)
        file.write(bytes(100))
    assert content_key(copy) == content_key(path)
    assert analysed(copy) and encoded


@pytest.mark.parametrize(
    ("stage", "finds_tissue", "encodes"),
    [("SCORING", False, False), ("TISSUE", True, False), ("ENCODING", True, True)],
)
def test_a_stage_is_redone_when_it_changes_and_the_earlier_ones_are_not(
    tmp_path, monkeypatch, encoded, stage, finds_tissue, encodes
):
    task, stages = task_for(write_slide(tmp_path / "a.tiff", draw((512, 512)))), set()
    AnalyseJob(task).run(ignore_progress)
    encoded.clear()
    monkeypatch.setattr(versions, "__version__", "99")
    assert task.outcome()
    monkeypatch.setattr(versions, stage, 99)
    assert task.outcome() is None
    AnalyseJob(task).run(lambda now: stages.add(now.stage))
    assert ("Finding the tissue" in stages, bool(encoded)) == (finds_tissue, encodes)


def test_new_tissue_detection_encodes_only_the_patches_that_it_adds(tmp_path, monkeypatch, encoded):
    path = write_slide(tmp_path / "a.tiff")
    before = analysed(path)
    encoded.clear()
    monkeypatch.setattr(versions, "TISSUE", 99)
    monkeypatch.setattr("tpmil.slides.grid.MIN_TISSUE", 0.01)
    after = analysed(path)
    assert sum(encoded) == len(after) - len(before) > 0
    np.testing.assert_allclose(after.scores[after.grid.rows_of(before.grid)], before.scores, 1e-4)


def test_features_of_other_weights_never_serve(tmp_path, home, encoded):
    path = write_slide(tmp_path / "a.tiff", draw((512, 512)))
    analysed(path)
    (file,) = (home / "cache/features").iterdir()
    bag = read_bag(file)
    write_bag(replace(bag, recipe=replace(bag.recipe, weights="others")), file)
    model = read_checkpoint(demo_model_path())
    write_checkpoint(replace(model, recipe=DEFAULT_RECIPE), tmp_path / "imported.safetensors")
    encoded.clear()
    assert analysed(path, tmp_path / "imported.safetensors") and encoded


def test_features_from_before_a_correction_of_the_scale_are_refused(tpmil, tmp_path):
    path = write_slide(tmp_path / "a.tiff", draw((512, 512)))
    tpmil("extract", path, "--out", tmp_path)
    with pytest.raises(TPMILError, match=r"another scale than the 0\.25 µm/px that a\.tiff has"):
        analysed(path, features=tmp_path / "a.h5", corrections=Corrections(0.25))


@pytest.mark.parametrize("ending", ["json", "npz", "npy"])
def test_a_result_that_is_cut_short_counts_as_missing(tasks, home, ending):
    before = analysed(tasks[0].record.source)
    (path,) = (home / "cache/results").glob(f"*.{ending}")
    path.write_bytes(path.read_bytes()[:40])
    assert not (tasks[0].analysis() and load_sample(before.key) is not None)
    assert tasks[0].outcome() is None
    np.testing.assert_array_equal(analysed(tasks[0].record.source).scores, before.scores)


def test_a_slide_of_several_files_gets_a_new_key_when_any_changes(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a.mrxs").write_bytes(b"thumbnail")
    before = fingerprint(tmp_path / "a.mrxs")
    (tmp_path / "a" / "Data0000.dat").write_bytes(b"tiles")
    assert fingerprint(tmp_path / "a.mrxs") != before


def test_slides_that_were_never_analysed_are_listed_without_being_read(tasks, monkeypatch):
    analysed(tasks[0].record.source)
    os.utime(tasks[1].record.source, (1, 1))
    monkeypatch.setattr("tpmil.store.keys.content_key", lambda path: pytest.fail(f"read {path}"))
    assert tasks[0].outcome() and not tasks[1].outcome()


def test_a_waiting_job_uses_the_model_that_was_chosen(tasks, tmp_path):
    path, source = write_model(tmp_path / "m.safetensors", 0), tasks[0].record.source
    task = task_for(source, path)
    waiting = pickle.dumps(AnalyseJob(task))
    write_model(path, 1)
    pickle.loads(waiting).run(ignore_progress)
    assert task.outcome().prediction == task.model.classes[0]
    assert task_for(source, path).outcome() is None


@pytest.mark.parametrize("worse", [Outcome("no_tissue"), Outcome("partial", patches=3, lost=1)])
def test_a_complete_outcome_is_preferred_to_one_in_a_better_precision(tmp_path, monkeypatch, worse):
    task = task_for(write_slide(tmp_path / "a.tiff", draw((512, 512))), precision="int8")
    whole, identity = Outcome("ok", patches=4), task.identity()
    stored = {key_of(identity, "fp32"): worse, key_of(identity, "int8"): whole}
    monkeypatch.setattr("tpmil.pipeline.slide.task.load_outcome", stored.get)
    assert task.outcome() == whole


def test_features_are_kept_though_the_slide_cannot_be_read_for_its_checksum(
    tmp_path, monkeypatch, encoded
):
    monkeypatch.setattr("tpmil.pipeline.slide.encoding.checksum", Mock(side_effect=OSError))
    path = write_slide(tmp_path / "a.tiff", draw((512, 512)))
    patches = len(analysed(path))
    assert len(analysed(path.rename(tmp_path / "b.tiff"))) == sum(encoded) == patches


def test_what_was_left_out_as_ink_is_said_and_can_be_taken_back(tpmil, tmp_path, encoded):
    pixels = with_stroke(section(PINK, radius=2), PENS["green"], 456, 568)[:256, 384:640]
    path = write_slide(tmp_path / "a.tiff", pixels.repeat(4, 0).repeat(4, 1))
    without = analysed(path)
    assert (len(without), without.inked) == (8, 8)
    assert "Left out as ink: 8 patches" in task_for(path).outcome().message
    tpmil("predict", path, "--keep-ink", "--out", tmp_path / "out")
    assert len(read_table(tmp_path / "out/a/patches.csv")) == sum(encoded) == 16
    save_corrections(path, Corrections(keep_ink=True))
    assert (task_for(path).outcome().patches, task_for(path).analysis().inked) == (16, 0)


def test_damage_is_counted_on_tissue_and_not_on_glass(tmp_path):
    path = write_slide(tmp_path / "a.tiff", draw(blobs=[(0.2, 0.3, 0.2, PINK)]))
    on_glass = analysed(corrupt_tile(path, 1280, 768))
    assert on_glass.lost == 0
    on_tissue = analysed(corrupt_tile(path, 256, 256))
    assert (on_tissue.lost, len(on_tissue)) == (1, len(on_glass) - 1)
    assert "1 patch could not be read" in on_tissue.warnings[-1]
