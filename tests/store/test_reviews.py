import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tpmil.analysis.opinions import Opinions
from tpmil.analysis.review import Review
from tpmil.cohort.records import SlideRecord, make_records
from tpmil.cohort.sheets import read_sheet
from tpmil.errors import TPMILError
from tpmil.export.tables import reader_table, review_table
from tpmil.slides.slide import Corrections
from tpmil.store.corrections import save_corrections, saved_corrections
from tpmil.store.database import damage_note
from tpmil.store.reviews import latest_reviews, reviews_of, save_review
from tpmil.tables import download_bytes, write_table

REVIEW = Review(
    slide_id="007",
    case_id="",
    verdict="disagree",
    label="1",
    note="=1+1'); DROP TABLE reviews; --\nµm",
    reviewer="Reader",
    time=datetime(2027, 1, 2, 9, 30, tzinfo=UTC),
    model="run",
    model_key="abc",
    prediction="0",
)


@pytest.fixture
def slide(tmp_path):
    (tmp_path / "007.svs").write_bytes(b"one slide")
    return tmp_path / "007.svs"


def test_a_review_follows_its_slide_and_not_its_name(slide, tmp_path):
    save_review(slide, REVIEW)
    moved = slide.rename(tmp_path / "moved.svs")
    slide.write_bytes(b"its twin!")
    assert reviews_of(moved) == [REVIEW]
    assert latest_reviews([slide, moved]) == {moved: Opinions((REVIEW,))}


def test_reviews_saved_at_once_are_all_kept(slide):
    reviews = [replace(REVIEW, note=str(n)) for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda review: save_review(slide, review), reviews))
    assert {review.note for review in reviews_of(slide)} == {review.note for review in reviews}


def test_a_readers_latest_review_is_the_one_that_counts(slide):
    second = replace(REVIEW, verdict="agree", label="0", blind=True)
    save_review(slide, REVIEW)
    save_review(slide, second)
    assert reviews_of(slide) == [second, REVIEW]
    assert latest_reviews([slide])[slide].latest == (second,)


def test_reviews_export_as_a_sheet_that_training_reads(tmp_path):
    reviews = {
        "007": (REVIEW,),
        "008": (replace(REVIEW, verdict="agree", label="0"),),
        "009": (replace(REVIEW, verdict="unsure", label=""),),
        "010": (replace(REVIEW, label="0", reviewer="Second"), REVIEW),
    }
    write_table(
        review_table(
            [(SlideRecord(Path(f"{name}.svs")), Opinions(each)) for name, each in reviews.items()]
        ),
        tmp_path / "sheet.csv",
    )
    rows = read_sheet(tmp_path / "sheet.csv").rows
    assert dict(zip(rows.slide_id, rows.label, strict=True)) == {"007": "1", "008": "0"}
    assert "'=1+1" in (tmp_path / "sheet.csv").read_text("utf-8")


def test_the_sheet_keeps_its_columns_and_a_dispute_names_each_reader(slide):
    first = replace(REVIEW, reviewer="B", label="1", note="", blind=True)
    amended = replace(first, label="0", note="On reflection.", blind=False)
    slides = [(SlideRecord(slide, case_id="P1"), Opinions((amended, REVIEW, first)))]
    (row,) = review_table(slides).to_dict("records")
    released = "slide_id case_id label verdict prediction model reviewer note time"
    assert list(row) == [*released.split(), "blind", "readers", "opinions"]
    assert (row["label"], row["verdict"], row["readers"]) == ("", "disputed", 2)
    assert (row["reviewer"], row["opinions"]) == ("B; Reader", "B: 0; Reader: 1")
    assert row["note"] == f"B: On reflection.\nReader: {REVIEW.note}"
    every = reader_table(slides)[["reviewer", "label", "blind", "latest"]].to_numpy().tolist()
    assert every == [["B", "1", True, False], ["Reader", "1", False, True], ["B", "0", False, True]]


@pytest.mark.parametrize(
    ("today", "stored", "written"),
    [
        ("P1", "", "P1"),
        ("P1", "P0", "P1"),
        ("", "P0", "P0"),
        ("", "007", ""),
        ("007", "", ""),
        ("007", "P0", "P0"),
    ],
)
def test_the_review_sheet_has_todays_patient_and_invents_none(slide, today, stored, written):
    opinions = Opinions((replace(REVIEW, case_id=stored),))
    table = review_table([(SlideRecord(slide, case_id=today), opinions)])
    assert table.get("case_id", [""])[0] == written


@pytest.mark.parametrize("kept", [10, 4096, -100])
def test_a_damaged_database_is_kept_aside_and_named_and_reviewing_goes_on(slide, home, kept):
    save_review(slide, REVIEW)
    damaged = (home / "reviews.sqlite").read_bytes()[:kept]
    (home / "reviews.sqlite").write_bytes(damaged)
    assert reviews_of(slide) == []
    (aside,) = home.glob("*damaged*")
    assert aside.read_bytes() == damaged and str(aside) in damage_note()
    save_review(slide, REVIEW)
    assert reviews_of(slide) == [REVIEW]


def test_a_given_scale_follows_its_slide_and_no_other(slide, tmp_path):
    save_corrections(slide, Corrections(0.25))
    moved = slide.rename(tmp_path / "moved.svs")
    slide.write_bytes(b"its twin!")
    assert saved_corrections([moved, slide]) == {moved: Corrections(0.25)}


def test_a_database_from_a_newer_release_is_refused(slide, home):
    save_review(slide, REVIEW)
    sqlite3.connect(home / "reviews.sqlite").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(TPMILError, match="newer TPMIL"):
        save_review(slide, REVIEW)


def test_a_refused_database_is_closed(slide, home, monkeypatch):
    save_review(slide, REVIEW)
    opened = sqlite3.connect(home / "reviews.sqlite")
    opened.execute("PRAGMA user_version = 99")
    monkeypatch.setattr(sqlite3, "connect", lambda *_, **__: opened)
    with pytest.raises(TPMILError, match="newer TPMIL"):
        reviews_of(slide)
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        opened.execute("SELECT 1")


def test_the_downloaded_review_sheet_tells_namesakes_apart_and_labels_them_again(tmp_path):
    slides = [tmp_path / "a/HE.svs", tmp_path / "b/HE.svs"]
    reviews = [Opinions((replace(REVIEW, slide_id="HE", label=label),)) for label in "AB"]
    table = review_table(list(zip(make_records(slides), reviews, strict=True)))
    (tmp_path / "sheet.csv").write_bytes(download_bytes(table))
    records = make_records(slides, sheet=read_sheet(tmp_path / "sheet.csv"))
    assert [(record.name, record.label) for record in records] == [("a/HE", "A"), ("b/HE", "B")]
