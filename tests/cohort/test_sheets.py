import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tpmil.cohort.sheets import read_columns, read_sheet
from tpmil.errors import TPMILError

CLEAN = [["a.1", "p1", "LUAD"], ["b", "p1", "LUAD"], ["c", "p2", "LUSC"]]


@pytest.fixture
def read(tmp_path):
    def read(text, column=None):
        path = tmp_path / "labels.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_sheet(path, column)

    return read


def cells(sheet):
    return sheet.rows.to_numpy().tolist()


def test_names_that_look_like_numbers_or_gaps_stay_text(read):
    sheet = read("slide_id,case_id,label\n007,01,0\n1e5,1,1\nNA,null,None\n")
    assert cells(sheet) == [["007", "01", "0"], ["1e5", "1", "1"], ["NA", "null", "None"]]


@pytest.mark.parametrize(
    "text",
    [
        "Slide ID,Case ID,Label\na.1.svs,p1,LUAD\nb.ome.tiff,p1,LUAD\nc.SVS,p2,LUSC\n",
        "FILENAME,PATIENT,label\na.1.h5,p1,LUAD\nD:\\scans\\b.ndpi,p1,LUAD\nx/c.pt,p2,LUSC\n",
        "label\tFile Name\tcase_id\nLUAD\ta.1\tp1\nLUAD\tb\tp1\nLUSC\tc\tp2\n",
        "\ufeffslide_id;case_id;label\r\na.1;p1;LUAD\r\nb;p1;LUAD\r\nc;p2;LUSC\r\n",
        "Slide\nLung, 2024\n\nslide_id,case_id,label\na.1,p1,LUAD\n,,\n\nb,p1,LUAD\nc,p2,LUSC\n",
        " slide_id , case_id,label \n a.1 ,p1, LUAD\nb,p1\xa0,luad\nc,p2,LUSC \n",
        "slide_id,case_id,label\na.1,p1,LUAD\nb,p1,LUAD\nc,p2,LUSC\nb.svs,p1,LUAD\n",
        "slide_id,case_id,label\na.1\u200b,p1,LUAD\0\nb,p\uff11,\uff2cUAD\nc,p2,LUSC\n",
    ],
    ids=["extensions", "paths", "tabs", "excel", "title", "spaces and case", "repeat", "pasted"],
)
def test_a_sheet_as_people_save_it_reads_like_the_clean_one(read, text):
    sheet = read(text)
    assert (cells(sheet), sheet.notes) == (CLEAN, ())


def test_a_workbook_is_read_from_the_tab_that_has_the_table(tmp_path):
    rows = [
        ["Cohort", "", ""],
        [""] * 3,
        ["Slide ID", "Patient", "Label"],
        ["007", 12, 0],
        ["NA", 13, 1],
    ]
    with pd.ExcelWriter(tmp_path / "labels.xlsx") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="Notes")
        pd.DataFrame(rows).to_excel(book, sheet_name="Slides", header=False, index=False)
    assert cells(read_sheet(tmp_path / "labels.xlsx")) == [["007", "12", "0"], ["NA", "13", "1"]]


def write_book(path, **tabs):
    book = openpyxl.Workbook()
    for name, rows in tabs.items():
        tab = book.create_sheet(name)
        for row in rows:
            tab.append(row)
    book.save(path)
    return path


def test_the_tab_with_labels_is_read_though_another_lists_the_slides_too(tmp_path):
    scans = [["slide_id", "scanner", "date", "operator"], ["a.1", 1, 2, 3]]
    labels = [["slide_id", "case_id", "label"], [*CLEAN[0], None, "a remark"], *CLEAN[1:]]
    assert cells(read_sheet(write_book(tmp_path / "a.xlsx", Scans=scans, Labels=labels))) == CLEAN


def test_labels_on_two_tabs_are_not_chosen_between(tmp_path):
    old, new = ([["slide_id", "label"], ["a", label]] for label in "XY")
    with pytest.raises(TPMILError, match="each of the tabs Old, New"):
        read_sheet(write_book(tmp_path / "a.xlsx", Old=old, New=new))


def test_a_damaged_workbook_gets_one_sentence(tmp_path):
    path = write_book(tmp_path / "a.xlsx", Labels=CLEAN)
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -9 if "sheet2" in name else None])
    with pytest.raises(TPMILError, match=r"b\.xlsx cannot be read as a sheet"):
        read_sheet(tmp_path / "b.xlsx")


def test_rows_without_a_label_are_counted_and_named(read):
    sheet = read("slide_id,case_id,label\na,p,X\nb,q,'--\nc,r,\n\nd,s,#REF!\n")
    assert cells(sheet) == [["a", "p", "X"]]
    assert sheet.notes == ("Left out 3 rows with no label: row 3, 4, 6.",)


def test_a_label_that_may_mean_missing_is_pointed_out(read):
    sheet = read("slide_id,case_id,label\na,p,-\nb,q,+\n")
    assert list(sheet.rows.label) == ["-", "+"] and "“-” is read as a class" in sheet.notes[0]


@pytest.mark.parametrize("word", ["NA", "n/a", "NaN", "<NA>", "NULL", "[Not Available]"])
def test_a_word_for_a_missing_label_is_no_class_and_its_patient_still_counts(read, word):
    sheet = read(f"slide_id,case_id,label\na,p,X\nb,q,{word}\nc,r,\n")
    assert (cells(sheet), sheet.patients["b"]) == ([["a", "p", "X"]], "q")
    assert sheet.notes == (
        f"Read “{word}” as a missing label.",
        "Left out 2 rows with no label: row 3, 4.",
    )


def test_slides_that_share_a_patient_called_na_are_pointed_out(read):
    sheet = read("slide_id,case_id,label\na,NA,X\nb,NA,Y\n")
    assert sheet.patients == {"a": "NA", "b": "NA"}
    assert "“NA” is read as one patient with 2 slides" in sheet.notes[0]


def test_missing_values_in_other_columns_are_empty(tmp_path):
    (tmp_path / "a.csv").write_text("slide_id,age,therapy\nNA,61,None\nb,NA,n/a\n")
    assert read_columns(tmp_path / "a.csv").to_dict("index") == {
        "NA": {"age": "61", "therapy": "None"},
        "b": {"age": "", "therapy": ""},
    }


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("0 1 0.0 1.0 1.0 1.00", "0 1 0 1 1 1"),
        ("-1 -1.0 1 1,0 10", "-1 -1 1 1 10"),
        ("0.0 1.0 1.1 1.10", "0.0 1.0 1.1 1.10"),
    ],
)
def test_a_whole_number_spelt_in_two_ways_is_one_class(read, labels, expected):
    rows = "".join(f"s{n};{label}\n" for n, label in enumerate(labels.split()))
    assert list(read(f"slide_id;label\n{rows}").rows.label) == expected.split()


def test_a_decimal_point_makes_no_second_patient_and_a_full_stop_no_second_class(read):
    sheet = read("slide_id,case_id,label\na,11,LUAD\nb,11.0,luad.\nc,11.1,N.O.S.\n")
    assert cells(sheet) == [["a", "11", "LUAD"], ["b", "11", "LUAD"], ["c", "11.1", "N.O.S."]]


@pytest.mark.parametrize("label", ["small\ncell, NOS", "small _x000D_\ncell, NOS"])
def test_a_line_break_in_a_workbooks_cell_is_a_space(tmp_path, label):
    path = write_book(tmp_path / "a.xlsx", Labels=[["slide\nid", "label"], ["a", label]])
    assert list(read_sheet(path).rows.label) == ["small cell, NOS"]


def test_a_line_break_within_closed_quotes_is_a_space(read):
    sheet = read('slide_id,label\na,"small\r\ncell"\nb,small cell\n')
    assert list(sheet.rows.label) == ["small cell"] * 2


def test_a_tcga_barcode_gives_the_patient(read):
    sheet = read("slide_id,label\nTCGA-05-4250-01Z-00-DX1.90f6.svs,LUAD\n")
    assert (list(sheet.rows.case_id), sheet.notes) == (["TCGA-05-4250"], ())


def test_a_sheet_without_patients_says_that_it_is_split_by_slide(read):
    sheet = read("slide_id,label\na,X\nb,Y\n")
    assert list(sheet.rows.case_id) == ["a", "b"]
    assert "split by slide" in sheet.notes[0]


def test_normal_tissue_is_not_passed_off_as_its_patients_tumour(read):
    text = (
        "File Name,Case ID,Project ID,Sample Type\n"
        "t.svs,p,LUAD,Primary Tumor\nn.svs,p,LUAD,Solid Tissue Normal\n"
        "TCGA-05-4250-11A.svs,q,LUAD,\n"
    )
    sheet = read(text, "project id")
    assert list(sheet.rows.slide_id) == ["t"]
    assert "2 slides of normal tissue" in sheet.notes[0] and "--" not in sheet.notes[0]
    assert list(read(text, "Sample Type").rows.slide_id) == ["t", "n"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slide_id,label\na,X\nb,X\na,Y\n", r"a in rows 2 \(a, X\) and 4 \(a, Y\)"),
        ("slide_id,case_id,label\na,p,X\na,q,X\n", "repeated slides disagree"),
        ("slide_id,grade\na,1\n", "The columns are slide_id, grade"),
        ("slide_id,label,Label\na,X,Y\n", "label, Label disagree"),
        ("name,label\na,X\n", "no header row with a slide_id column"),
        ("slide_id,label\na,Lung, left\n", "Row 2 of labels.csv has more cells"),
        ('slide_id,label\na,"X\nb,Y\n', "row 2 has a line break"),
        ("slide_id,label\n", "no row has a slide"),
        ("", "no header row"),
        ("slide_id,label\né,X\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_an_unusable_sheet_is_refused_with_its_cause(read, text, message):
    with pytest.raises(TPMILError, match=message):
        read(text)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.from_regex(r'[0-9é][0-9e,;" .=]{0,5}[0-9]', fullmatch=True), min_size=1, unique=True
    ),
    st.sampled_from(",;\t"),
)
def test_any_slide_id_survives_any_separator(tmp_path_factory, names, separator):
    path = tmp_path_factory.mktemp("sheet") / "labels.csv"
    pd.DataFrame({"slide_id": names, "label": "X"}).to_csv(path, sep=separator, index=False)
    assert list(read_sheet(path).rows.slide_id) == names


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.permutations(range(4)),
    st.permutations([*CLEAN, CLEAN[1], None, None]),
    st.lists(st.sampled_from([[], ["Cohort"], ["Slide", "list"]]), max_size=3),
    st.sampled_from(["", " ", "\xa0"]),
    st.sampled_from([",", ";", "\t", "xlsx"]),
)
def test_no_order_title_padding_or_format_changes_a_sheet(
    tmp_path_factory, columns, rows, titles, pad, form
):
    table = [
        [pad + [*row, "x"][column] + pad for column in columns] if row else []
        for row in (["Slide ID", "PATIENT", "label"], *rows)
    ]
    path = tmp_path_factory.mktemp("sheet") / ("a.xlsx" if form == "xlsx" else "a.csv")
    if form == "xlsx":
        write_book(path, Labels=titles + table)
    else:
        path.write_text("\n".join(map(form.join, titles + table)), "utf-8-sig")
    sheet = read_sheet(path)
    assert (sorted(cells(sheet)), sheet.notes) == (CLEAN, ())


def test_a_gdc_sample_sheet_is_read_as_downloaded(real_data):
    sheet = read_sheet(real_data / "sheets" / "gdc_sample_sheet.tsv", "Project ID")
    assert len(sheet.rows) == 2167 - 591
    assert set(sheet.rows.label) == {"TCGA-LUAD", "TCGA-LUSC"}


def test_a_wide_cohort_sheet_reads_like_its_clean_copy(real_data):
    wide = read_sheet(real_data / "sheets" / "hipt_tcga_lung.csv", "oncotree_code")
    assert sorted(cells(wide)) == sorted(cells(read_sheet(real_data / "tcga_lung" / "labels.csv")))
