import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tpmil.errors import TPMILError
from tpmil.evaluation.metrics import validation_metrics
from tpmil.evaluation.patients import check_patients_file, patient_table, write_patients
from tpmil.tables import read_table

CLASSES = "A", "B", "N"
COLUMNS = ["p_A", "p_B", "p_N"]
A, B, NORMAL, NONE = [0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.05, 0.05, 0.9], [np.nan] * 3


def slides(*chances, **columns):
    names = [f"s{number}" for number in range(len(chances))]
    columns = {"slide_id": names, "case_id": "007", "label": "A", "status": "ok"} | columns
    return pd.DataFrame(chances, columns=COLUMNS).assign(**columns)


@pytest.mark.parametrize("labels", ["AAA", "ABB", "NNA", ["", "", "B"]])
def test_the_labels_have_no_say_in_a_patients_answer(labels):
    (patient,) = patient_table(slides(A, B, B, label=list(labels)), CLASSES).itertuples()
    assert (patient.prediction, patient.p_A, patient.p_B) == ("B", approx(0.4), approx(0.5))


def test_normal_slides_do_not_outvote_a_tumour():
    lists = ["N", "N", "N;B", "A"]
    frame = slides(NORMAL, NORMAL, NORMAL, A, label=list("NNNA"), not_ruled_out=lists)
    (patient,) = patient_table(frame, CLASSES, "N").itertuples()
    assert (patient.label, patient.prediction, patient.not_ruled_out) == ("A", "A", "A;B")
    assert (patient.p_N, patient.p_A + patient.p_B) == approx((0.1, 0.9))
    assert validation_metrics(frame, CLASSES, "N")["by_patient"]["accuracy"]["value"] == 1


def test_a_patient_with_two_diagnoses_is_not_split_by_label_but_counted_and_left_out():
    frame = slides(A, B, B, label=list("ABA"), case_id=["p", "p", "q"])
    assert patient_table(frame, CLASSES).label.tolist() == ["A;B", "A"]
    metrics = validation_metrics(frame, CLASSES)
    assert (metrics["mixed_patients"], metrics["by_patient"]["accuracy"]["value"]) == (1, 0)


def test_unfamiliar_and_failed_slides_give_no_patient_a_verdict():
    status = ["unfamiliar", "ok", "failed", "unfamiliar", "failed"]
    table = patient_table(
        slides(A, B, NONE, A, NONE, case_id=list("pppqr"), status=status), CLASSES
    )
    assert table.status.tolist() == ["partial", "unfamiliar", "failed"]
    assert (table.slides.tolist(), table.slides_used.tolist()) == ([3, 1, 1], [1, 1, 0])
    assert table.prediction.fillna("").tolist() == ["B", "", ""]
    assert table.p_A.tolist() == approx([0.2, 0.8, np.nan], nan_ok=True)


def test_the_file_has_a_row_a_patient_and_goes_when_none_is_known(tmp_path):
    write_patients(slides(A, B, slide_id="s", fold=[0, 1]), CLASSES, None, tmp_path)
    table = read_table(tmp_path / "patients.csv")
    assert table[["case_id", "fold", "prediction"]].to_numpy().tolist() == [["007", 0, "A"]]
    check_patients_file(tmp_path)
    write_patients(slides(A, B, case_id=["s0", ""]), CLASSES, None, tmp_path)
    assert not (tmp_path / "patients.csv").exists()


def test_a_clinical_table_of_that_name_is_never_lost(tmp_path):
    (tmp_path / "patients.csv").write_text("case_id,age\np,61\n")
    with pytest.raises(TPMILError, match="would be overwritten"):
        check_patients_file(tmp_path)
    write_patients(slides(A, case_id=""), CLASSES, None, tmp_path)
    assert (tmp_path / "patients.csv").read_text() == "case_id,age\np,61\n"
