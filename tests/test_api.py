import inspect
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import tpmil
from tests.cohorts import write_cohort
from tests.drawing import PINK, PURPLE, draw, write_slide
from tests.models import write_colour_model, write_features, write_plain_slide
from tests.regions import write_geojson
from tpmil.cli import main as commands
from tpmil.demo.cohort import draw_slide
from tpmil.files import demo_model_path
from tpmil.tables import read_table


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
    with pytest.raises(tpmil.TPMILError, match="Choose from attention, prototypes, Evidence for"):
        result.overlay("heat")


def test_a_feature_file_alone_gives_a_table_but_no_overlay(tmp_path):
    torch.save(torch.ones(5, 1024), tmp_path / "bare.pt")
    result = tpmil.analyse(features=tmp_path / "bare.pt")
    assert (len(result.table()), result.status, result.prediction) == (5, "unfamiliar", None)
    with pytest.raises(tpmil.TPMILError, match="do not say where"):
        result.overlay()


def test_analyse_takes_paths_and_a_slide_that_has_no_file_of_regions(tmp_path):
    slide = write_plain_slide(tmp_path / "a.tiff", PINK, (256, 256))
    model = write_colour_model(tmp_path / "model.safetensors")
    write_geojson(tmp_path / "outlines" / "b.geojson", ("Ignore*", 0, 0, 256, 256))
    result = tpmil.analyse(str(slide), model, annotations=tmp_path / "outlines")
    assert result.table().equals(tpmil.analyse(tpmil.open_slide(slide), model).table())
    assert result.overlay().width > 1000


def test_a_notebook_completes_the_names_and_shows_a_mistake_in_one_line(tmp_path):
    assert {"train", "analyse", "__version__"} <= set(dir(tpmil))
    table = pd.DataFrame({"slide_id": ["a"], "label": ["A"]})
    for labels in table, [table, "slides.csv"]:
        with pytest.raises(tpmil.TPMILError, match="Save the DataFrame") as caught:
            tpmil.train(tmp_path, labels, tmp_path / "run")
        assert caught.value._render_traceback_() == [f"TPMILError: {caught.value}"]


def test_the_command_line_starts_without_torch():
    code = "import sys, tpmil.cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.usefixtures("short_epochs")
def test_python_extracts_trains_and_predicts_as_the_commands_do(tmp_path, capsys):
    for n in range(8):
        pixels = draw((512, 256), blobs=[(0.5, 0.5, 2, (PINK, PURPLE)[n % 2])], seed=n)
        write_slide(tmp_path / "slides" / f"s{n}.tiff", pixels)
    (tmp_path / "slides" / "broken.svs").touch()
    sheet, reports = tmp_path / "labels.csv", []
    sheet.write_text("slide_id,label\n" + "".join(f"s{n},{'AB'[n % 2]}\n" for n in range(8)))

    files = tpmil.extract(str(tmp_path / "slides"), tmp_path / "features", progress=reports.append)
    assert files.set_index("slide_id").patches.to_dict() == {"broken": 0} | {
        f"s{n}": 2 for n in range(8)
    }
    assert reports[-1].fraction == 1 and capsys.readouterr() == ("", "")
    run = tpmil.train(tmp_path / "features", sheet, tmp_path / "run", folds=2, epochs=1, workers=1)
    table = tpmil.predict(
        tmp_path / "slides", tmp_path / "out", model=run, labels=sheet, export=["png"]
    )
    assert table.status[0] == "failed" and run.metrics["slides"] == 8
    trained = run.predictions.sort_values("slide_id").p_A
    assert table.p_A[1:].tolist() == pytest.approx(trained.tolist(), abs=1e-6)
    assert list(table) == list(read_table(tmp_path / "out/predictions.csv"))
    assert (tmp_path / "out/s0/attention.png").is_file()


@pytest.mark.parametrize("name", ["extract", "train", "predict", "compare"])
def test_python_has_every_option_of_its_command_with_the_same_default(name):
    ours = inspect.signature(getattr(tpmil, name)).parameters
    theirs = inspect.signature(getattr(commands, name)).parameters
    assert {*theirs, "progress"} == {*ours} - {"on_slide"}
    optional = [key for key in theirs if theirs[key].default is not inspect.Parameter.empty]
    assert all((ours[key].default or None) == (theirs[key].default or None) for key in optional)


def test_a_script_without_a_main_guard_can_train_on_several_cores(tmp_path):
    write_cohort(tmp_path)
    code = "import tpmil; print(tpmil.train('features', 'labels.csv', 'r', epochs=1, workers=2))"
    (tmp_path / "script.py").write_text(code)
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed.count("<Run r: A, B>") == 1


def test_a_notebook_gets_a_bar_and_a_log_file_does_not(tmp_path, monkeypatch, capsys):
    for out, in_notebook in ("one", False), ("two", True):
        if in_notebook:
            monkeypatch.setitem(sys.modules, "ipykernel", sys)
        tpmil.predict(write_features(tmp_path / "a.pt"), tmp_path / out)
        assert ("%|" in capsys.readouterr().out) == in_notebook


def test_a_result_gives_its_embedding_and_its_refined_features(tmp_path):
    result = tpmil.analyse(features=write_features(tmp_path / "a.pt", 2500))
    refined, table, network = result.refined_features(), result.table(), result.run.model.network
    assert refined.shape == (2500, 512)
    assert result.embedding == pytest.approx(
        table.attention.to_numpy() @ refined, rel=1e-3, abs=1e-4
    )
    logits = network.classifier(torch.from_numpy(result.embedding))
    calibrated = result.run.model.calibration.apply(logits.softmax(0).numpy())
    assert calibrated.tolist() == pytest.approx(result.probabilities.tolist(), abs=1e-4)


def test_the_version_is_the_newest_in_the_changelog():
    printed = subprocess.check_output([sys.executable, "-m", "tpmil", "--version"], text=True)
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8")
    assert printed.split()[1] == tpmil.__version__ == re.search(r"^## (\S+)", changelog, re.M)[1]
