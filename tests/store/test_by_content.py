from shapely import MultiPolygon, box

from tests.file_calls import file_calls
from tpmil.annotations.annotation import Annotation
from tpmil.slides.slide import Corrections
from tpmil.store import by_content
from tpmil.store.annotations import add_annotations, marked_among, names_in_use, saved_annotations
from tpmil.store.corrections import save_corrections, saved_corrections


def mark(slide, name):
    add_annotations(slide, [Annotation(MultiPolygon([box(0, 0, 9, 9)]), name)])


def test_a_question_about_a_folder_looks_at_no_slide_twice_and_misses_no_new_row(tmp_path):
    (tmp_path / "slides").mkdir()
    slides = [tmp_path / "slides" / f"{number}.svs" for number in range(6)]
    for number, slide in enumerate(slides):
        slide.write_bytes(bytes([number]) * (10 + number))
    mark(slides[0], "A")
    assert marked_among(slides) == slides[:1]
    calls = []
    with file_calls(tmp_path / "slides", calls.append):
        assert [name for name, _ in names_in_use(slides)] == ["A"]
    assert not calls

    slides[1].write_bytes(b"Another scan, under the old name")
    mark(slides[1], "B")
    mark(copy := slides[2].copy(tmp_path / "elsewhere.svs"), "C")
    assert copy not in slides and marked_among(slides) == slides[:3]
    slides[0].write_bytes(b"0123456789")
    assert list(saved_annotations(marked_among(slides))) == slides[1:3]


def test_a_correction_is_found_while_another_thread_asks_about_reviews(tmp_path, monkeypatch):
    (slide := tmp_path / "a.svs").write_bytes(b"one slide")
    save_corrections(slide, Corrections(mpp=0.25))
    at_once = by_content.at_once

    def interrupted(look, slides):
        answers = at_once(look, slides)
        monkeypatch.setattr(by_content, "at_once", at_once)
        assert not by_content.by_slide([{"bytes": 1, "content": "another slide's"}], [slide])
        return answers

    monkeypatch.setattr(by_content, "at_once", interrupted)
    assert saved_corrections([slide]) == {slide: Corrections(mpp=0.25)}
