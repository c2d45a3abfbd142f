from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from tests.regions import box, full_grid, region
from tpmil.annotations.annotation import IGNORE, Annotation
from tpmil.annotations.shapes import outline
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.files import write_bag
from tpmil.store import database
from tpmil.store.annotations import (
    add_annotations,
    annotations_on,
    delete_annotations,
    edit_annotation,
    names_in_use,
    restore_annotations,
    saved_annotations,
)
from tpmil.store.keys import content_of, is_new

TUMOUR = region("Tumour'); --", 0, 0, 100, 100, author="A")


@pytest.fixture
def slide(tmp_path):
    (tmp_path / "007.svs").write_bytes(b"one slide")
    return tmp_path / "007.svs"


def test_regions_follow_their_slide_and_its_features(slide, tmp_path):
    (saved,) = add_annotations(slide, [TUMOUR])
    assert replace(saved, time=None) == replace(TUMOUR, number=1)
    moved, features = slide.rename(tmp_path / "moved.svs"), tmp_path / "a.h5"
    slide.write_bytes(b"its twin!")
    write_bag(Bag("a", torch.ones(1, 4), full_grid(1, 1), slide_key=content_of(moved)), features)
    assert saved_annotations([slide, moved, features]) == {moved: [saved], features: [saved]}
    ignore = add_annotations(features, [replace(TUMOUR, name=IGNORE)])
    assert saved_annotations([slide, moved], changing_results=True) == {moved: ignore}


def test_regions_drawn_at_once_each_get_a_number_and_a_repeat_gets_none(slide):
    regions = [region("A", 0, 0, 9, 9 + n % 16) for n in range(32)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: add_annotations(slide, [each]), regions))
    assert [each.number for each in annotations_on(slide)] == list(range(1, 17))


def test_a_deleted_region_comes_back_whole_and_its_number_is_not_given_away(slide):
    first = add_annotations(slide, [TUMOUR])
    delete_annotations(slide, [1])
    assert annotations_on(slide) == []
    with pytest.raises(TPMILError, match="Region 1 has been deleted"):
        edit_annotation(slide, 1, "A", name="B")
    later = add_annotations(slide, [region("B", 0, 0, 5, n, number=n) for n in (1, 7)])
    restore_annotations(slide, [1])
    assert annotations_on(slide) == first + later
    assert [each.number for each in later] == [2, 7]


def test_two_tabs_edits_both_stand_and_another_reader_cannot_edit(slide):
    add_annotations(slide, [TUMOUR])
    edit_annotation(slide, 1, "A", name="")
    edited = edit_annotation(slide, 1, "A", shape=box(0, 0, 5, 5))
    assert (edited.name, edited.shape.area) == ("", 25)
    with pytest.raises(TPMILError, match="drawn by A"):
        edit_annotation(slide, 1, "B", name=IGNORE)
    assert annotations_on(slide) == [edited]


def test_a_region_without_an_author_does_not_pass_to_whoever_gives_it_a_class(slide):
    add_annotations(slide, [region("", 0, 0, 9, 9)])
    edited = edit_annotation(slide, 1, "B", name="Stroma")
    assert (edited.name, edited.author) == ("Stroma", "")


def test_nothing_is_saved_of_a_batch_with_an_empty_outline(slide):
    with pytest.raises(TPMILError, match="encloses nothing"):
        add_annotations(slide, [TUMOUR, Annotation(outline([(0, 0), (1, 1)]))])
    assert annotations_on(slide) == []


def test_a_cohort_takes_one_query_and_reads_no_unmarked_slide(slide, tmp_path, monkeypatch):
    add_annotations(slide, [TUMOUR])
    others = [tmp_path / f"{n}.svs" for n in range(1000)]
    for path in others:
        path.write_bytes(b"another slide")
    queries, query = [], database.query
    monkeypatch.setattr(database, "query", lambda *sent: queries.append(sent) or query(*sent))
    assert list(saved_annotations([slide, *others])) == [slide]
    assert len(queries) == 1 and all(map(is_new, others))


def test_the_names_in_use_are_those_of_these_slides_in_the_order_of_first_use(slide, tmp_path):
    (other := tmp_path / "other.svs").write_bytes(b"another slide")
    add_annotations(other, [region("Stroma", 0, 0, 9, 9)])
    add_annotations(
        slide, [region(name, 0, 0, 9, n + 1, author="A") for n, name in enumerate("ZYZX")]
    )
    delete_annotations(slide, [4])
    assert names_in_use([slide]) == [("Z", "A"), ("Y", "A")]
    assert names_in_use([slide, other])[0] == ("Stroma", "")
