"""Tissue patterns: what they are found in, that they stay, and that they give no verdict."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.drawing import PINK, PURPLE, draw, write_slide
from tests.regions import full_grid, region
from tests.tasks import ALL_TISSUE, analysed
from tpmil.analysis.evidence import numbered_spots
from tpmil.analysis.prototype_summary import summarise_prototypes
from tpmil.annotations.annotation import IGNORE
from tpmil.cohort.records import make_records
from tpmil.errors import TPMILError
from tpmil.export.outputs import OUTPUTS
from tpmil.export.tables import patch_table
from tpmil.features.bag import Bag
from tpmil.features.files import write_bag
from tpmil.model.run import load_model
from tpmil.pipeline import patterns
from tpmil.pipeline.patterns import FindPatternsJob, SampleSize, patterns_path, stored_patterns
from tpmil.pipeline.slide import provisional_map
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.encoding import load_encoder
from tpmil.pipeline.slide.finer_map import refine, shown_finer_map
from tpmil.pipeline.slide.task import plan_tasks
from tpmil.progress import Stopped, ignore_progress
from tpmil.render.layers import layers
from tpmil.render.map_words import map_words
from tpmil.render.slide_result import SlideResult
from tpmil.render.wording import NO_ATTENTION, NO_EVIDENCE
from tpmil.store import cache
from tpmil.store.annotations import add_annotations

KINDS = 8 * torch.eye(8, 40)


def tasks_in(folder):
    run = stored_patterns(patterns_path(folder, None))
    return tuple(plan_tasks(run, make_records(sorted(folder.iterdir()))))


def found_in(folder, again=False):
    FindPatternsJob(tasks_in(folder), again).run(ignore_progress)
    return tasks_in(folder)


def result_of(task):
    AnalyseJob(task).run(ignore_progress)
    return task.analysis()


def write_kinds(path, kinds):
    """Features whose patches each lie near one of eight known points."""
    path.parent.mkdir(exist_ok=True)
    noise = torch.randn(len(kinds), 40, generator=torch.Generator().manual_seed(len(kinds)))
    torch.save(KINDS[kinds] + 0.3 * noise, path)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "slides"


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(patterns, "QUICK", SampleSize(2, 10))
    monkeypatch.setattr(patterns, "WIDE", SampleSize(3, 18))


def test_a_kind_of_patch_is_one_pattern_on_every_slide_and_the_commonest_is_first(folder):
    kinds = {"a": [0] * 90 + [1, 2, 3, 4] * 20, "b": [0] * 30 + [3, 4, 5, 6, 7] * 20}
    for name, rows in kinds.items():
        write_kinds(folder / f"{name}.pt", rows)
    a, b = map(result_of, found_in(folder))
    pairs = set(zip(kinds["a"] + kinds["b"], [*a.nearest, *b.nearest], strict=True))
    assert len(pairs) == len({pattern for _, pattern in pairs}) == 8
    assert (0, 0) in pairs
    assert a.prototypes == tuple(f"Pattern {n}" for n in range(1, 9))
    spots = numbered_spots(a)
    assert len(spots) == 5
    for mark, patch in spots.items():
        assert patch == a.distances[:, int(mark) - 1].argmin()


def test_they_stay_when_a_slide_is_added_or_the_cache_is_cleared_until_they_are_found_again(folder):
    write_kinds(folder / "b.pt", [0, 1] * 40)
    (before,) = found_in(folder)
    write_kinds(folder / "a.pt", [2, 3, 4, 5, 6, 7] * 20)
    cache.clear()
    new, old = found_in(folder)
    assert new.model.key == before.model.key
    result_of(old)

    new, old = found_in(folder, again=True)
    assert new.model.description.slides == 2
    assert new.outcome() is None
    assert len(set(old.analysis().nearest)) == 2  # Its map was drawn again.
    assert len(set(result_of(new).nearest) - set(old.analysis().nearest)) == 6


def test_the_old_patterns_stand_until_the_new_ones_are_complete(folder):
    write_kinds(folder / "a.pt", [0, 1] * 40)
    (task,) = found_in(folder)
    result_of(task)
    write_kinds(folder / "b.pt", [2, 3] * 20)

    def stop(step):
        if step.stage == "Drawing the maps again":
            raise Stopped

    with pytest.raises(Stopped):
        FindPatternsJob(tasks_in(folder), again=True).run(stop)
    assert tasks_in(folder)[0].model.key == task.model.key
    assert list(task.model_path.parent.iterdir()) == [task.model_path]


def test_no_pattern_is_found_in_what_is_ignored(folder):
    folder.mkdir()
    kinds = KINDS[[0, 1, 2, 2, 2, 2]]
    write_bag(Bag("a", kinds, full_grid(6, 1)), folder / "a.h5")
    add_annotations(folder / "a.h5", [region(IGNORE, 200, 0, 600, 100)])
    (task,) = found_in(folder)
    assert torch.equal(task.model.reference.features, kinds[:2])


def test_unusable_slides_give_up_their_turn_and_no_patch_is_encoded_twice(
    folder, small_samples, encoded
):
    write_slide(folder / "blank.tiff", draw((512, 512), blobs=()))
    write_slide(folder / "no scale.tiff", draw((512, 512)), mpp=None)
    (folder / "broken.svs").write_bytes(b"not a slide")
    with pytest.raises(TPMILError, match=r"No slide here .* No tissue was found on blank"):
        found_in(folder)
    with pytest.raises(TPMILError, match="must be found first"):
        result_of(tasks_in(folder)[0])

    slide = write_slide(folder / "tissue.tiff", draw((1024, 1024), blobs=ALL_TISSUE))
    task = found_in(folder)[-1]
    assert "10 patches of 1 slide" in task.model.description.text
    assert sum(encoded) == 10
    assert len(result_of(task)) == len(analysed(slide)) == sum(encoded) == 16

    cache.discard(*cache.files("features"))
    write_slide(folder / "another.tiff", draw((768, 768), blobs=ALL_TISSUE, seed=1))
    encoded.clear()
    assert found_in(folder, again=True)[-1].outcome() is None  # It would have had to be encoded.
    assert sum(encoded) <= 18


def test_the_encoder_that_found_them_goes_on_to_the_slide(folder):
    write_slide(folder / "a.tiff", draw((512, 256), blobs=ALL_TISSUE))
    (task,) = found_in(folder)
    steps = []
    load_encoder(task.model.recipe, task.options, steps.append)
    assert task.model.recipe.weights and not steps


def test_a_provisional_maps_typical_patches_have_been_encoded(folder, small_samples, monkeypatch):
    monkeypatch.setattr(provisional_map, "_FIRST_PATCHES", 10)
    write_slide(folder / "a.tiff", draw((2048, 1536), blobs=ALL_TISSUE))
    (task,) = found_in(folder)

    def stop(step):
        if provisional_map.provisional_of(task):
            raise Stopped

    with pytest.raises(Stopped):
        AnalyseJob(task).run(stop)
    so_far = provisional_map.provisional_of(task)
    spots = list(numbered_spots(so_far).values())
    assert len(spots) == 8 and so_far.borrowed.sum() > 24
    np.testing.assert_allclose(so_far.distances[spots], result_of(task).distances[spots], atol=0.05)


def test_a_large_folder_is_sampled_from_end_to_end(folder, monkeypatch):
    monkeypatch.setattr(patterns, "WIDE", SampleSize(8, 160))
    for number in range(64):
        write_kinds(folder / f"{number:02}.pt", [number // 16] * 30)
    model = found_in(folder)[0].model
    assert model.description.slides == 8
    assert set(model.reference.features.argmax(1).tolist()) == {0, 1, 2, 3}


def test_features_that_are_made_otherwise_or_damaged_are_left_out_and_named(folder):
    write_kinds(folder / "a.pt", [0, 1] * 10)
    torch.save(torch.rand(9, 7), folder / "b.pt")
    (folder / "c.pt").write_bytes(b"damaged")
    _, other, _ = found_in(folder)
    assert other.model.description.slides == 1
    with pytest.raises(TPMILError, match=r"of b were not made like those that the patterns"):
        result_of(other)


def test_one_patch_is_too_little_and_two_are_enough(folder):
    write_kinds(folder / "a.pt", [0])
    with pytest.raises(TPMILError, match="too little tissue"):
        found_in(folder)
    write_kinds(folder / "b.pt", [1])
    assert {result_of(task).nearest[0] for task in found_in(folder)} == {0, 1}


def test_damaged_patterns_are_found_again_and_no_command_takes_them_for_a_model(folder):
    write_kinds(folder / "a.pt", [0, 1] * 10)
    (task,) = found_in(folder)
    with pytest.raises(TPMILError, match="tissue patterns, which give no prediction"):
        load_model(task.model_path)
    task.model_path.write_bytes(b"cut short")
    assert tasks_in(folder)[0].model.is_pending
    assert found_in(folder)[0].model.key == task.model.key


def test_a_pattern_that_only_one_slide_has_is_pointed_out(folder):
    for number in range(4):
        write_kinds(folder / f"{number}.pt", [*range(7)] * 10 + [7] * 20 * (number == 2))
    results = [(n, result_of(task), task.model) for n, task in enumerate(found_in(folder))]
    summary, own = summarise_prototypes(results, 4), results[2][1].nearest[-1]
    assert [summary.sole_slide(n) for n in range(8)] == [2 if n == own else None for n in range(8)]


def test_no_export_has_a_verdict_or_attention_and_a_finer_map_works(folder):
    blobs = (0, 0.5, 2, PINK), (1, 0.5, 0.6, PURPLE)
    write_slide(folder / "a.tiff", draw((768, 512), blobs=blobs))
    (task,) = found_in(folder)
    analysis, outcome = result_of(task), task.outcome()
    assert (outcome.status, outcome.prediction, outcome.probabilities) == ("ok", None, {})
    assert not [name for name in patch_table(analysis) if "attention" in name]
    with task.open() as slide:
        result = SlideResult(analysis, task.model, slide)
        obstacles = [each.obstacle(result) for each in OUTPUTS]
        assert obstacles == ["", NO_ATTENTION, "", NO_EVIDENCE, ""]
        report, _, tiles = (each.make(result) for each in OUTPUTS if not each.obstacle(result))
        refine(task, slide, analysis, 0.5)
    words = re.sub(r"<style>.*</style>|<[^>]*>", " ", report.decode(), flags=re.S)
    assert map_words("patterns").no_verdict in words and "Typical patches" in words
    assert not re.search("attention|hotspot|probabilit|unfamiliar", words, re.I)
    assert (
        map_words("patterns").no_verdict in json.loads(tiles)["notes"] and b"Attention" not in tiles
    )

    finer = replace(result, finer=shown_finer_map(analysis, 0.5)).map
    assert not np.allclose(finer.distances, analysis.distances.repeat(4, 0))
    assert [layer.key for layer in layers(finer, result.colours)][:2] == [
        "prototypes",
        "closeness-0",
    ]
