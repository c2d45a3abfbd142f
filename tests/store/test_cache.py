import os
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.drawing import PINK, draw, write_slide
from tests.store.test_reviews import REVIEW
from tests.tasks import task_for
from tpmil.errors import TPMILError
from tpmil.pipeline.cache_space import space_note
from tpmil.pipeline.slide.analyse import AnalyseJob, analyse_slide
from tpmil.progress import ignore_progress
from tpmil.slides.slide import Corrections
from tpmil.store import cache
from tpmil.store.corrections import save_corrections, saved_corrections
from tpmil.store.keys import until_changed
from tpmil.store.reviews import reviews_of, save_review
from tpmil.ui.state.demo import FIRST_SLIDE, demo_project


@pytest.fixture
def limit(monkeypatch):
    return lambda size: monkeypatch.setenv("TPMIL_CACHE_GB", str((size + 0.5) / 1e9))


@pytest.fixture
def stock(home):
    """Fill the cache with old files of ten bytes, newest first. What it gives lists those left."""

    def stock(*names):
        for age, name in enumerate(names):
            path = home / "cache" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(bytes(10))
            os.utime(path, (1000 - age, 1000 - age))
        return lambda: [name for name in names if (home / "cache" / name).exists()]

    return stock


def test_past_the_limit_the_oldest_features_go_and_results_outlast_them(limit, stock):
    features = [f"features/{name}.h5" for name in "fedcba"]
    results = ["results/b.json", "results/b.npz", "results/a.json", "results/a.npz"]
    left = stock(*features, *results)
    limit(80)
    cache.trim()
    assert (left(), cache.size()) == ([*features[:4], *results], 80)
    limit(60)
    cache.trim()
    assert left() == [*features[:4], *results[:2]]


def test_the_features_of_finer_maps_get_only_a_share_of_a_full_cache(limit, stock):
    shifted, whole = ([f"{name}/{n}.h5" for n in range(20)] for name in ("shifted", "features"))
    left = stock(*shifted, *whole)
    limit(200)
    cache.trim()
    assert left() == [*shifted[:3], *whole[:17]]
    cache.clear()
    assert left() == []


def test_the_default_limit_follows_the_free_disk_and_not_the_caches_own_growth(stock, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: Mock(free=1000 - cache.size()))
    assert cache.limit() == 500
    stock("features/a.h5", "features/b.h5")
    assert cache.limit() == 500


def test_a_queue_that_will_not_fit_is_announced(tpmil, tmp_path, limit):
    slide = write_slide(tmp_path / "a.tiff", draw((512, 512)))
    assert space_note([task_for(slide)]) == ""
    limit(1000)
    said = [tpmil("predict", slide, "--out", tmp_path / name).said for name in ("one", "two")]
    assert ["The features of 1 slide need roughly" in text for text in said] == [True, False]


def test_damaged_features_in_the_cache_are_encoded_again(tmp_path, home):
    task = task_for(write_slide(tmp_path / "a.tiff", draw((768, 768))))
    with task.open() as slide:
        _, before = analyse_slide(task, slide)
        (path,) = (home / "cache" / "features").glob("*.h5")
        path.write_bytes(path.read_bytes()[:-100])
        assert analyse_slide(task, slide)[1].features.equal(before.features)


def test_what_was_just_made_stays_though_it_is_larger_than_the_cache(limit, stock):
    left = stock("features/b.h5", "features/a.h5")
    limit(5)
    cache.trim()
    assert left() == ["features/b.h5"]


def test_a_draft_left_by_a_kill_is_deleted_and_one_being_written_is_not(stock, home):
    left = stock("features/.a.part", "features/.b.part")
    (home / "cache" / "features" / ".b.part").touch()
    cache.trim()
    cache.clear()
    assert left() == ["features/.b.part"]


def test_another_versions_demo_is_deleted(stock, monkeypatch):
    left = stock("demo/earlier/slides/a.tiff")
    monkeypatch.setattr("tpmil.ui.state.demo.draw_slide", lambda *_, **__: None)
    FIRST_SLIDE.run(ignore_progress)
    assert left() == []
    assert demo_project().sheet.exists()


def test_results_alone_are_held_to_the_limit(tasks, limit):
    limit(1)
    for task in tasks:
        AnalyseJob(task).run(ignore_progress)
    cache.trim()
    assert [bool(task.analysis()) for task in tasks] == [False, False, True]


def test_clearing_keeps_reviews_and_scales(tasks):
    source = tasks[0].record.source
    AnalyseJob(tasks[0]).run(ignore_progress)
    save_review(source, REVIEW)
    save_corrections(source, Corrections(0.25))
    cache.clear()
    assert (cache.size(), tasks[0].outcome()) == (0, None)
    assert (reviews_of(source), saved_corrections([source])) == (
        [REVIEW],
        {source: Corrections(0.25)},
    )


@pytest.mark.parametrize("text", ["lots", "0", "-1", "nan", "inf"])
def test_a_limit_that_is_no_size_is_named(monkeypatch, text):
    monkeypatch.setenv("TPMIL_CACHE_GB", text)
    with pytest.raises(TPMILError, match=f"TPMIL_CACHE_GB is “{text}”"):
        cache.trim()


def test_what_was_read_is_kept_until_its_file_changes(tmp_path):
    reads, path = [], tmp_path / "a.txt"
    read = until_changed(2)(lambda path: reads.append(path.read_text()))
    for text in "one", "three":
        path.write_text(text)
        read(path)
        read(path)
    assert reads == ["one", "three"]


def refuse(monkeypatch, action, name):
    """As Windows does, while another process has the file of this name open."""
    usual = getattr(Path, action)

    def attempt(*paths, **options):
        if paths[-1].name.endswith(name):
            raise PermissionError(13, "Access is denied")
        return usual(*paths, **options)

    monkeypatch.setattr(Path, action, attempt)


def test_a_file_in_use_stays_and_the_rest_are_trimmed(limit, stock, monkeypatch):
    left = stock("features/c.h5", "features/b.npy", "features/a.h5")
    refuse(monkeypatch, "unlink", "b.npy")
    limit(10)
    cache.trim()
    assert left() == ["features/c.h5", "features/b.npy"]


def test_a_provisional_map_in_use_does_not_fail_its_slide(tmp_path, monkeypatch):
    for action in "replace", "unlink":
        refuse(monkeypatch, action, "provisional.npz")
    monkeypatch.setattr("tpmil.pipeline.slide.provisional_map._FIRST_PATCHES", 1)
    pixels = draw((256, 256), blobs=[(0.5, 0.5, 2, PINK)])
    task = task_for(write_slide(tmp_path / "a.tiff", pixels))
    AnalyseJob(task).run(ignore_progress)
    assert task.outcome().probabilities
