from pathlib import Path

import numpy as np
import pytest

import tpmil as python
from tests.simulation import CLASSES, Study
from tpmil.evaluation.metrics import fold_metrics
from tpmil.files import write_json
from tpmil.tables import read_table, write_table

OLD_RUN = Path(__file__).parents[1] / "formats" / "run-1"


@pytest.fixture
def runs(tmp_path):
    """A reference, a better run and a worse one. Two of the folders have the same name."""
    folders = [tmp_path / name for name in ("a/run", "b/run", "b/=worse")]
    tables = Study().predictions(np.random.default_rng(0), 1.5, 3, 0.3)
    for folder, table in zip(folders, tables, strict=True):
        write_table(table, folder / "predictions.csv")
        write_json(fold_metrics(table, CLASSES), folder / "metrics.json")
        write_json({"format": 1, "features": None}, folder / "run.json")
    return folders


def test_the_command_and_python_give_one_table(tpmil, runs, tmp_path):
    printed = tpmil("compare", *runs, "--out", tmp_path / "out")
    assert printed.status == 0 and "b/run minus a/run, on " in printed.said
    table = read_table(tmp_path / "out/comparison.csv")
    assert list(table) == ["run", "reference", "metric", "difference", "low", "high", "p"]
    auc = table[table.metric == "auc"].set_index("run")
    assert auc.low["b/run"] > 0 > auc.high["b/=worse"] and (auc.p < 0.05).all()
    again = python.compare(map(str, runs), tmp_path / "again")
    assert again.iloc[:, 3:].to_numpy() == pytest.approx(table.iloc[:, 3:].to_numpy())


def test_a_loaded_run_of_version_1_does_not_differ_from_its_own_checkpoint(tmp_path):
    table = python.compare([python.load_model(OLD_RUN), OLD_RUN / "model.safetensors"], tmp_path)
    assert (set(table.difference), set(table.p)) == ({0}, {1}) and table.low.isna().all()


def test_what_cannot_be_compared_is_refused_and_the_last_table_stays(tpmil, runs, tmp_path):
    tpmil("compare", *runs, "--out", tmp_path)
    before = (tmp_path / "comparison.csv").read_bytes()
    table = read_table(runs[1] / "predictions.csv")
    write_table(table.assign(slide_id=table.slide_id + "x"), runs[1] / "predictions.csv")
    for others, status, message in (
        ([], 2, "two or more runs"),
        ([tmp_path / "nowhere"], 1, "nowhere does not hold a whole training run"),
        ([runs[1]], 1, "no slide in common"),
    ):
        printed = tpmil("compare", runs[0], *others, "--out", tmp_path)
        assert printed.status == status and message in printed.complaints[0]
    assert (tmp_path / "comparison.csv").read_bytes() == before
