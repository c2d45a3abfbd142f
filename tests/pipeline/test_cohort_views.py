import shutil
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.drawing import draw, write_slide
from tests.models import write_run
from tests.tasks import ALL_TISSUE, analysed, task_for
from tpmil.analysis.search import searchable
from tpmil.features.files import read_bag
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.views.jobs import EmbeddingJob, PrototypeSummaryJob
from tpmil.pipeline.views.similar import SimilarPatchesJob
from tpmil.progress import ignore_progress


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Small samples, and in place of UMAP a patch's first two numbers."""
    monkeypatch.setattr("tpmil.store.results.SAMPLE", 4)
    monkeypatch.setattr(
        "tpmil.analysis.umap_layout.umap_points", lambda vectors, _: vectors[:, :2].numpy()
    )


@pytest.fixture
def slides(tmp_path, encoded):
    """Two analysed slides of twelve patches, whose patients a run held out."""
    run = write_run(tmp_path / "run", {"a": "a", "b": "b"})
    paths = [
        write_slide(tmp_path / f"{name}.tiff", draw((1024, 768), blobs=ALL_TISSUE, seed=seed))
        for seed, name in enumerate("ab")
    ]
    for path in paths:
        analysed(path, run)
    encoded.clear()
    return tuple(task_for(path, run) for path in paths)


def view(kind, tasks, *settings):
    """As a page does it: the job is made again, to look for its result."""
    kind(tasks, tasks[0].model, *settings).run(ignore_progress)
    return kind(tasks, tasks[0].model, *settings).result()


def test_a_sampled_point_keeps_its_own_patchs_place_and_values(tasks):
    embedding = view(EmbeddingJob, tasks, 48)
    assert np.bincount(embedding.slides).tolist() == [16, 16, 16]
    bags = [read_bag(task.record.features).features for task in tasks]
    own = torch.stack(
        [bags[s][p] for s, p in zip(embedding.slides, embedding.patches, strict=True)]
    )
    refined = tasks[0].model.network.project(own)
    np.testing.assert_allclose(embedding.layout.patches, refined[:, :2], atol=1e-3)
    np.testing.assert_allclose(embedding.distances, tasks[0].model.network.distances(refined), 1e-3)


def test_views_of_a_run_reuse_its_results(slides, encoded, monkeypatch):
    for name in "tpmil.pipeline.slide.analyse.analyse_bag", "tpmil.slides.grid.find_tissue":
        monkeypatch.setattr(name, lambda *_: pytest.fail("This was done before."))
    embedding = view(EmbeddingJob, slides)
    assert (len(embedding.patches), embedding.notes) == (24, ())
    assert view(PrototypeSummaryJob, slides).areas.sum() == 24
    assert len(view(SimilarPatchesJob, slides, 0, 1).patches) == 20
    assert encoded == []


def test_a_runs_prototypes_show_the_numbers_that_the_viewer_will(slides):
    final = replace(slides[0].model, network=deepcopy(slides[0].model.network), key="final")
    final.network.prototypes.data += 1
    job = PrototypeSummaryJob(slides, final)
    job.run(ignore_progress)
    own = view(PrototypeSummaryJob, slides)
    assert list(job.result().gallery(3)) == list(own.gallery(3)) != []


def test_looking_encodes_no_slide_whose_features_have_left_the_cache(slides, encoded, home):
    whole = view(SimilarPatchesJob, slides, 0, 1)
    for name in "features", "indexes", "views":
        shutil.rmtree(home / "cache" / name)
    embedding = view(EmbeddingJob, slides)
    assert embedding.patches.tolist() == [0, 4, 7, 11] * 2
    assert "the rest are no longer stored: a, b" in embedding.notes[0]
    assert view(PrototypeSummaryJob, slides).areas.sum() == 24
    assert encoded == []

    found = view(SimilarPatchesJob, slides, 0, 1)
    assert encoded == [1]  # The patch that was clicked.
    expected = [
        p for s, p in zip(whole.slides, whole.patches, strict=True) if s and p in (0, 4, 7, 11)
    ]
    assert found.patches[found.slides == 1][: len(expected)].tolist() == expected

    AnalyseJob(slides[0], again=True).run(ignore_progress)
    assert len(view(EmbeddingJob, slides[:1]).patches) == 12


def test_a_search_gives_the_closest_patches_here_and_elsewhere(tasks):
    job = SimilarPatchesJob(tasks, tasks[0].model, 1, 7)
    assert not job.is_quick
    found = view(SimilarPatchesJob, tasks, 1, 7)
    assert job.is_quick
    vectors = [searchable(read_bag(task.record.features).features, job.model) for task in tasks]
    distances = np.linalg.norm(np.float32(vectors) - np.float32(vectors[1][7]), axis=2)
    assert found.patches[found.slides == 1].tolist() == distances[1].argsort()[1:11].tolist()
    elsewhere = distances[found.slides, found.patches][found.slides != 1]
    assert elsewhere == pytest.approx(np.sort(distances[[0, 2]], None)[:10])


def test_a_view_does_not_outlast_a_result_that_it_points_into(tasks):
    assert view(PrototypeSummaryJob, tasks)
    AnalyseJob(tasks[1], again=True).run(ignore_progress)
    assert PrototypeSummaryJob(tasks, tasks[0].model).result() is None


def test_a_slide_that_cannot_be_scored_is_named_and_the_others_are_shown(tasks):
    tasks[1].record.features.write_text("damaged")
    summary = view(PrototypeSummaryJob, tasks)
    assert summary.slides.tolist() == [0, 2]
    assert summary.notes[0].startswith("Left out 1 slide: s1. s1.pt is damaged")
