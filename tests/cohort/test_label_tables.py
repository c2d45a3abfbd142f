"""Labels by patient, in one table or two, and the choice of classes."""

import pandas as pd
import pytest

from tpmil.cohort.classes import resolve_classes
from tpmil.cohort.label_tables import Columns, label_columns
from tpmil.cohort.records import make_records
from tpmil.cohort.sheets import read_sheet
from tpmil.errors import BadOption, TPMILError

SLIDES = "PATIENT,FILENAME\np1,a.1.h5\np1,b.h5\n007,c.h5\n"
CLINICAL = "PATIENT,isMSIH,Hospital\np1,yes,North\n007,no,South\n"
JOINED = [["a.1", "p1", "yes"], ["b", "p1", "yes"], ["c", "007", "no"]]
TUMOUR, NORMAL = "TCGA-05-4250-01Z-00-DX1.90f6", "TCGA-05-4250-11A-01-TS1"


@pytest.fixture
def read(tmp_path):
    def read(*texts, **options):
        paths = [tmp_path / f"table{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return read_sheet(paths, **options)

    return read


def cells(sheet):
    return sheet.rows.to_numpy().tolist()


@pytest.mark.parametrize(
    "texts",
    [
        (SLIDES, CLINICAL),
        (CLINICAL, SLIDES),
        (SLIDES.replace("007", "7").replace("p1,b", "P1,b"), CLINICAL),
        (SLIDES, "Cohort\n\n" + CLINICAL.replace(",", ";") + "p1;YES;\np1;;North\n"),
    ],
    ids=["slides first", "patients first", "IDs respelt", "title and repeats"],
)
def test_stamps_two_tables_are_joined_on_the_patient(read, texts):
    sheet = read(*texts, label_column="isMSIH")
    assert [[cell.lower() for cell in row] for row in cells(sheet)] == JOINED
    assert (sheet.sites, sheet.notes) == ({"a.1": "North", "b": "North", "c": "South"}, ())


def test_whoever_is_in_only_one_table_or_has_no_label_is_named(read):
    sheet = read(
        SLIDES + "p3,d.h5\np4,e.h5\n", CLINICAL + "p4,NA,North\np5,no,\n", label_column="isMSIH"
    )
    assert cells(sheet) == JOINED and sheet.patients["d"] == "p3"
    assert sheet.left_out == {"d": "no_label", "e": "no_label"}
    assert sheet.notes[1:] == (
        "table1.csv lacks 1 patient with slides: p3.",
        "Left out 1 patient of table1.csv with no slide: p5.",
        "Left out 2 slides with no label: d, e.",
    )


def test_with_barcodes_the_gdcs_clinical_table_is_enough(read, tmp_path):
    text = "case_id\tcase_submitter_id\tproject_id\n" + "9f1c\tTCGA-05-4250\tLUAD\n" * 2
    sheet = read(text, label_column="project_id")
    matched = sheet.matched_to([TUMOUR, NORMAL, "TCGA-05-9999-01Z", "other"])
    assert cells(matched) == [[TUMOUR, "TCGA-05-4250", "LUAD"]]
    assert (matched.sites, matched.left_out) == ({TUMOUR: "05"}, {NORMAL: "normal_tissue"})
    (alone,) = make_records([tmp_path / f"{NORMAL}.pt"], sheet=sheet)
    assert (alone.case_id, alone.label) == ("TCGA-05-4250", "")


def test_files_named_for_their_patients_need_no_table_of_slides(read):
    sheet = read(CLINICAL, label_column="isMSIH")
    assert cells(sheet.matched_to(["P1", "7"])) == [["P1", "p1", "yes"], ["7", "007", "no"]]
    assert "give a second table" in sheet.matched_to(["a", "b"]).notes[0]


def test_the_real_cohort_reads_alike_by_slide_and_by_patient(read, real_data):
    whole = read_sheet(real_data / "tcga_lung" / "labels.csv")
    by_patient = read(whole.rows[["case_id", "label"]].to_csv()).matched_to(whole.rows.slide_id)
    assert cells(by_patient) == cells(whole) and by_patient.sites == whole.sites


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ((SLIDES, SLIDES), "both have a row for each slide"),
        ((CLINICAL, CLINICAL), "both have a row for each patient"),
        ((SLIDES, CLINICAL, CLINICAL), "Labels are one sheet"),
        ((SLIDES, "PATIENT,age\np1,3\n"), "are PATIENT, FILENAME, age. .* --label-column"),
        ((SLIDES, CLINICAL + "p1,no,North\n"), r"p1 in rows 2 \(yes\) and 4 \(no\)"),
        ((SLIDES, "PATIENT,isMSIH\nq,yes\n"), r"none of its patients \(p1, 007\) is in table1"),
        (("FILENAME\na.h5\n", CLINICAL), "it names none"),
        (("PATIENT,FILENAME,isMSIH\np1,a,no\n", CLINICAL), "have different labels"),
        (("PATIENT,isMSIH\n",), "no row has a patient"),
        ((SLIDES, 'PATIENT,isMSIH\np1,"yes\n007,no\n'), "row 2 has a line break"),
    ],
)
def test_tables_that_cannot_be_joined_are_refused_with_the_cause(read, texts, message):
    with pytest.raises(TPMILError, match=message):
        read(*texts, label_column="isMSIH")


def test_classes_are_kept_and_merged_and_the_others_patients_stay_known(read):
    text = "slide_id,case_id,label\na,p,LUAD\nb,q,lusc\nc,r,Normal\nd,p,Carcinoid\n"
    sheet = read(text, classes="Tumour = luad + LUSC, normal")
    assert list(sheet.rows.label) == ["Tumour", "Tumour", "Normal"]
    assert (sheet.left_out, sheet.patients["d"]) == ({"d": "other_class"}, "p")
    assert sheet.notes == ("Left out 1 slide whose label was not chosen: Carcinoid.",)


LABELS = ["HER2+", "HER2", "ER+", "Carcinoma, NOS", ">=2", "0", "1"]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("HER2+,HER2,", {"HER2+": ["HER2+"], "HER2": ["HER2"]}),
        ("Positive=HER2++ER+,0", {"Positive": ["HER2+", "ER+"], "0": ["0"]}),
        ("0,Other=1.0+Carcinoma, NOS", {"0": ["0"], "Other": ["1", "Carcinoma, NOS"]}),
        ("Carcinoma, NOS,>=2", {"Carcinoma, NOS": ["Carcinoma, NOS"], ">=2": [">=2"]}),
        ("0+1,High=>=2", {"0+1": ["0", "1"], "High": [">=2"]}),
        (["No=0", 1], {"No": ["0"], "1": ["1"]}),
        ({"Low": [0, 1], "High": ">=2"}, {"Low": ["0", "1"], "High": [">=2"]}),
    ],
)
def test_labels_may_hold_the_signs_that_separate_classes(choice, expected):
    assert resolve_classes(choice, LABELS) == expected


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("0,PR", "no label “PR” .* The labels are 0, 1, >=2"),
        ("A=0+1,1", "only one class, and 1 is in more"),
        ("A=0,a=1", "a name of its own"),
        ("=0,1", "a name of its own"),
    ],
)
def test_a_mistake_in_the_classes_is_named(choice, message):
    with pytest.raises(BadOption, match=message):
        resolve_classes(choice, LABELS)


def test_a_site_comes_from_its_column_the_patient_or_else_the_barcode(read):
    text = "slide_id,case_id,label,Centre,scanner\na,p,X,North,1\nb,p,X,NA,2\nc,q,Y,north ,1.0\n"
    sheet = read(text, group_by="Site")
    assert sheet.sites == sheet.groups == dict.fromkeys("abc", "North")
    assert read(text, group_by="scanner").groups == {"a": "1", "b": "2", "c": "1"}
    assert read(f"slide_id,label\n{TUMOUR},X\nb,Y\n", group_by="site").groups == {TUMOUR: "05"}
    with pytest.raises(TPMILError, match=r"no column “stain”\. The columns .* --group-by"):
        read(text, group_by="stain")
    with pytest.raises(TPMILError, match="rows of a disagree in “scanner”"):
        read(text + "a,p,X,North,2\n", group_by="scanner")


def test_a_column_of_hospitals_outranks_an_anatomical_site(tmp_path):
    (path := tmp_path / "labels.csv").write_text("slide,label,site,hospital\na,A,lung,North\n")
    assert read_sheet(path).sites == {"a": "North"}
    assert read_sheet(path, group_by="site").groups == {"a": "North"}


@pytest.mark.parametrize(
    ("one", "other", "are_hospitals"),
    [
        ("Left lung", "Lymph node, station 7", False),
        ("caecum", "NA", False),
        ("Liverpool", "Bonn", True),
        ("Breast Unit North", "Heart and Lung Institute", True),
        ("5", "22", True),
    ],
)
def test_a_lone_site_column_of_organs_is_not_taken_for_hospitals(read, one, other, are_hospitals):
    sheet = read(f'slide,label,Site\n{TUMOUR},A,"{one}"\nb,B,"{other}"\n', group_by="site")
    expected = {TUMOUR: one, "b": other} if are_hospitals else {TUMOUR: "05"}
    assert sheet.sites == sheet.groups == expected


@pytest.mark.parametrize("name", ["MRN", "Patient no.", "Patient number", "Case number"])
def test_a_laboratorys_names_for_the_patient_are_known_and_a_pseudonym_is_preferred(read, name):
    assert read(f"slide,label,{name}\na,A,007\nb,A,007\n").patients == {"a": "007", "b": "007"}
    assert read(f"slide,label,{name},Patient ID\na,A,007,p\n").patients == {"a": "p"}


def test_the_columns_that_could_hold_classes_are_offered_with_the_usual_one(tmp_path):
    table = pd.DataFrame(
        {"Slide": range(70), "Age": range(70), "Stain": "HE", "Grade": [1, 2] * 35}
    )
    table.to_csv(sheet := tmp_path / "sheet.csv", index=False)
    assert label_columns([sheet]) == Columns(["Grade"], None, "site")
    table.assign(Diagnosis="A").to_csv(sheet, index=False)
    assert label_columns([sheet]) == Columns(["Grade", "Diagnosis"], "Diagnosis", "site")


def test_hospitals_are_held_out_and_not_organs_even_from_another_table(tmp_path):
    slides, patients = paths = [tmp_path / "slides.csv", tmp_path / "patients.csv"]
    slides.write_text("slide,patient,Site\na,p,lung\nb,q,liver\n")
    patients.write_text("patient,label,Hospital\np,A,North\nq,B,South\n")
    sheet = read_sheet(paths, group_by=label_columns(paths).site)
    assert sheet.sites == sheet.groups == {"a": "North", "b": "South"}
