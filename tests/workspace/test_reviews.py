import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tpmil.analysis.review import Review
from tpmil.errors import TPMILError
from tpmil.tables import write_table
from tpmil.training.sheets import read_sheet
from tpmil.workspace.reviews import latest_reviews, review_sheet, reviews_of, save_review

REVIEW = Review(
    slide_id="007",
    case_id="",
    verdict="disagree",
    label="1",
    note="=1+1'); DROP TABLE reviews; --\nµm",
    regions=[[(0, 0), (500, 10), (20, 700)]],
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
    assert latest_reviews([slide, moved]) == {moved: REVIEW}


def test_reviews_saved_at_once_are_all_kept(slide):
    reviews = [replace(REVIEW, note=str(n)) for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda review: save_review(slide, review), reviews))
    assert {review.note for review in reviews_of(slide)} == {review.note for review in reviews}


def test_the_latest_review_is_the_one_that_counts(slide):
    second = replace(REVIEW, verdict="agree", label="0")
    save_review(slide, REVIEW)
    save_review(slide, second)
    assert reviews_of(slide) == [second, REVIEW]
    assert latest_reviews([slide]) == {slide: second}


def test_reviews_export_as_a_sheet_that_training_reads(tmp_path):
    reviews = {
        "007": REVIEW,
        "008": replace(REVIEW, verdict="agree", label="0"),
        "009": replace(REVIEW, verdict="unsure", label=""),
    }
    write_table(review_sheet(reviews), tmp_path / "sheet.csv")
    rows = read_sheet(tmp_path / "sheet.csv").rows
    assert dict(zip(rows.slide_id, rows.label, strict=True)) == {"007": "1", "008": "0"}
    assert "'=1+1" in (tmp_path / "sheet.csv").read_text("utf-8")


def test_a_database_from_a_newer_release_is_refused(slide, home):
    save_review(slide, REVIEW)
    sqlite3.connect(home / "reviews.sqlite").execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(TPMILError, match="newer TPMIL"):
        save_review(slide, REVIEW)
