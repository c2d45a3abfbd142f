import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import tpmil
from tpmil.demo.cohort import draw_slide
from tpmil.files import demo_model_path


def test_the_readmes_example_runs(tmp_path, monkeypatch):
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.S)
    draw_slide(tmp_path / "slide.svs", "Squamous", 1, size=(3072, 2304))
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "model.safetensors").write_bytes(demo_model_path().read_bytes())
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    result, table = names["result"], names["table"]
    assert (result.prediction, result.probabilities.idxmax()) == ("Squamous", "Squamous")
    assert table.attention.sum() == pytest.approx(1)
    assert names["picture"].width > 1000
    assert sorted(names["figure"].data[1].customdata) == list(table.index)
    assert len(names["figure"].layout.shapes) == 4

    focus = int(table.d_Squamous.argmin())
    similar = result.similar(focus, count=4)
    assert similar.patch[0] == focus
    assert set(table.prototype[similar.patch]) == {"Squamous"}
    assert result.overlay("Small cell").tobytes() != result.overlay("negative").tobytes()
    with pytest.raises(tpmil.TPMILError, match="Choose from attention, prototypes, Adeno"):
        result.overlay("heat")


def test_a_feature_file_alone_gives_a_table_but_no_overlay(tmp_path):
    torch.save(torch.ones(5, 1024), tmp_path / "bare.pt")
    result = tpmil.analyse(features=tmp_path / "bare.pt")
    assert (len(result.table()), result.status, result.prediction) == (5, "unfamiliar", None)
    with pytest.raises(tpmil.TPMILError, match="do not say where"):
        result.overlay()


def test_the_command_line_starts_without_torch():
    code = "import sys, tpmil.cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
