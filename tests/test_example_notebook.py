"""The example notebook, in a real Jupyter kernel, on the smallest cohort that has its design."""

import json
from pathlib import Path

import nbformat
import pandas as pd
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOK = ROOT / "examples" / "study.ipynb"
# Each worker would spend longer importing torch than these folds take to train.
SMALLEST = """
import functools
PATIENTS, SLIDES, SLIDE_SIZE, EPOCHS = 6, 8, (1024, 768), 1
tpmil.train = functools.partial(tpmil.train, workers=1)
"""


def test_it_is_stored_without_outputs():
    cells = nbformat.read(NOTEBOOK, 4).cells
    assert {len(cell.outputs) for cell in cells if cell.cell_type == "code"} == {0}


def test_it_goes_from_two_tables_to_figures(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook, study = nbformat.read(NOTEBOOK, 4), tmp_path / "study"
    cells = {cell.id: cell for cell in notebook.cells}
    cells["sizes"].source = SMALLEST
    # The one slow cell waits for UMAP to compile. test_api.py makes the same call.
    NotebookClient(notebook, skip_cells_with_tag="slow").execute(cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    splits = pd.read_csv(study / "runs/baseline/splits.csv").query("role == 'test'")
    tested = splits.merge(
        pd.read_csv(study / "clinical.csv"), left_on="case_id", right_on="PATIENT"
    )
    assert len(tested) == 8 and tested.groupby("fold").Hospital.nunique().tolist() == [1, 1, 1]
    comparison = pd.read_csv(study / "comparison/comparison.csv")
    assert set(comparison.reference) == {"baseline"} and comparison.difference.notna().all()
    scores = json.loads((study / "outlined/metrics.json").read_bytes())
    assert scores["by_patch"]["slides"] == scores["training_patients"]["held_out"] == 8
    assert scores["by_patch"]["patients"] == 6
    assert all(scores["by_patch"]["patches"].values())
    assert all("image/png" in cells[name].outputs[-1].data for name in ("draw", "prototypes"))
