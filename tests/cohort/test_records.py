from pathlib import Path

import pytest

from tpmil.cohort.records import make_records
from tpmil.cohort.sheets import read_sheet
from tpmil.errors import TPMILError


@pytest.fixture
def records(tmp_path):
    def records(names, text):
        (tmp_path / "sheet.csv").write_text(text, "utf-8")
        found = make_records(
            [tmp_path / name for name in names], None, read_sheet(tmp_path / "sheet.csv")
        )
        return [(record.name, record.label, record.case_id) for record in found]

    return records


def test_a_patient_counts_without_a_label_and_none_is_invented(records):
    found = records(["a.svs", "b.svs", "c.svs"], "slide_id,case_id,label\na,P1,A\nb,P1,\nc,,B")
    assert found == [("a", "A", "P1"), ("b", "", "P1"), ("c", "B", "")]


def test_a_sheet_of_patients_alone_is_read(records):
    assert records(["a.svs"], "slide_id,case_id,label\na,P1,") == [("a", "", "P1")]


def test_a_slide_with_two_patients_is_named_even_if_one_row_has_no_label(records):
    with pytest.raises(TPMILError, match="repeated slides disagree: a in rows 2"):
        records(["a.svs"], "slide_id,case_id,label\na,P1,A\na,P2,")


@pytest.mark.parametrize(("file", "cell"), [("e\u0301", "\u00e9"), ("S1", "s1"), ("007", "7")])
def test_an_id_that_is_spelt_differently_keeps_its_label(records, file, cell):
    assert records([f"{file}.svs"], f"slide_id,label\n{cell},A") == [(file, "A", "")]


@pytest.mark.parametrize(
    ("files", "cells", "labels"),
    [
        (["007", "07"], ["7"], ["", ""]),
        (["007"], ["7", "07"], [""]),
        (["007"], ["7", "007"], ["007"]),
    ],
)
def test_an_id_that_could_mean_another_slide_is_not_guessed_at(records, files, cells, labels):
    text = "slide_id,label\n" + "".join(f"{cell},{cell}\n" for cell in cells)
    assert [label for _, label, _ in records([f"{name}.svs" for name in files], text)] == labels


def test_slides_that_share_an_id_are_named_by_path_and_get_no_label(records):
    found = records(["x/a.svs", "y/a.svs", "y/b.svs"], "slide_id,label\na,A\nb,B\n")
    assert found == [("x/a", "", ""), ("y/a", "", ""), ("b", "B", "")]


def test_a_slide_gets_the_feature_file_of_its_id():
    (record,) = make_records([Path("S1.svs")], {"s1": Path("s1.h5")})
    assert (record.slide, record.features) == (Path("S1.svs"), Path("s1.h5"))


def test_a_sheet_that_cannot_tell_namesakes_apart_is_told_how_to(tmp_path):
    (tmp_path / "sheet.csv").write_text("slide_id,label\nHE,A\n")
    sheet = read_sheet(tmp_path / "sheet.csv")
    assert "must call them a/HE, b/HE" in sheet.matched_to(["a/HE", "b/HE"]).notes[-1]
    assert not sheet.matched_to(["HE", "other"]).notes[len(sheet.notes) :]
