from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.models import write_features, write_model
from tests.tasks import task_for
from tpmil.analysis.outcome import Outcome
from tpmil.cohort.records import SlideRecord
from tpmil.pipeline.case import case_result, slides_of_patient

MODEL = SimpleNamespace(classes=("Normal", "Tumour"), normal_class="Normal")


def outcome(tumour, status="ok"):
    chances = {"Normal": 1 - tumour, "Tumour": tumour}
    return Outcome(status, max(chances, key=chances.get), chances)


def test_a_patient_is_named_by_the_sheet_or_a_barcode_and_unknown_ones_are_not_one_patient():
    cases = {"a": "P1", "b": "", "c": "P1", "d": "", "TCGA-AA-0001-01": "", "TCGA-AA-0001-11": ""}
    records = [SlideRecord(Path(f"{name}.svs"), case_id=case) for name, case in cases.items()]
    found = [[each.name for each in slides_of_patient(records[n], records)] for n in (0, 1, 4)]
    assert found == [["a", "c"], ["b"], ["TCGA-AA-0001-01", "TCGA-AA-0001-11"]]


def test_one_slide_with_tumour_decides_and_slides_without_a_verdict_are_not_counted():
    others = None, Outcome("no_tissue"), outcome(0.99, "unfamiliar")
    result = case_result([outcome(0.1), outcome(0.8), outcome(0.05), *others], MODEL)
    assert (result.prediction, result.used) == ("Tumour", 3)
    assert result.probability == pytest.approx(0.8)
    assert case_result(others, MODEL) is case_result([None, None], MODEL) is None


def test_the_result_is_that_of_patients_csv(tpmil, tmp_path):
    files = [write_features(tmp_path / f"TCGA-AA-0001-0{n}.pt", 5, n) for n in range(3)]
    model = write_model(tmp_path / "model.safetensors", 1)
    assert tpmil("predict", *files, "--model", model, "--out", tmp_path / "out").status == 0
    (row,) = pd.read_csv(tmp_path / "out/patients.csv").to_dict("records")
    tasks = [task_for(file, model) for file in files]
    result = case_result([task.outcome() for task in tasks], tasks[0].model)
    assert (result.prediction, result.used) == (row["prediction"], 3)
    assert result.probability == pytest.approx(row[f"p_{result.prediction}"])
