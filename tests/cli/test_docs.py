"""The docs' own commands and links. test_api.py runs the README's Python."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

from tests.drawing import draw, write_slide
from tests.regions import write_geojson
from tpmil.cli.main import cli

ROOT = Path(__file__).parents[2]
# Training first, since the other pages use its run.
PAGES = sorted(
    [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")],
    key=lambda page: (page.stem != "train-a-model", page),
)


def commands():
    for page in PAGES:
        blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.S)
        for line in "".join(blocks).replace("\\\n", "").splitlines():
            if line.startswith("tpmil "):
                yield shlex.split(line, comments=True)[1:]


@pytest.fixture
def inputs(tmp_path, monkeypatch, real_data):
    """A working folder with the inputs that the docs speak of."""
    monkeypatch.chdir(tmp_path)
    names = [f"S{number}" for number in range(8)]
    for number, name in enumerate(names):
        write_slide(Path("slides", f"{name}.tiff"), draw()[256 + number :][:256, 256:1024].copy())
    for twin in "brain", "other_slides", "cohort":
        shutil.copytree("slides", twin)
    shutil.copy(real_data / "clam_cptac" / "s_0_checkpoint.pt", tmp_path)
    rows = "".join(f"{name},{'AB'[number % 2]}\n" for number, name in enumerate(names))
    for sheet in "brain.csv", "other.csv":
        Path(sheet).write_text(f"slide_id,label\n{rows}")
    sited = (f"{row},{number // 4}\n" for number, row in enumerate(rows.split()))
    Path("labels.csv").write_text(f"slide_id,label,site\n{''.join(sited)}")
    Path("clinical.csv").write_text(f"PATIENT,isMSIH\n{rows}")
    Path("slides.csv").write_text("PATIENT,FILENAME\n" + "".join(f"{n},{n}.h5\n" for n in names))
    Path("gdc_sample_sheet.tsv").write_text(f"File Name,Project ID\n{rows}".replace(",", "\t"))
    Path("split.csv").write_text("train,test\nS0,S6\nS1,S7\nS2,\nS3,\nS4,\nS5,\n")
    for name, label in zip(names, "AB", strict=False):
        write_geojson(Path("outlines", f"{name}.geojson"), (label, 0, 0, 512, 256))
    Path("lung-features").symlink_to("features")


@pytest.mark.usefixtures("short_epochs")
def test_the_commands_run(tpmil, inputs):
    for name, *words in commands():
        if name == "app" or "--scheduler" in words:  # They serve, and have tests of their own.
            get_command(cli).commands[name].make_context(name, words)
            continue
        folds = [] if "--splits" in words else ["--folds", 2]
        quick = ["--epochs", 1, "--workers", 1, *folds] if name == "train" else []
        is_taught = "--annotations" in words and "--labels" not in words  # It has no folds.
        outcome = tpmil(name, *words, *quick * (not is_taught))
        assert outcome.status == 0, (words, outcome)
    assert Path("validation/metrics.json").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_index_lists_every_page():
    index = (ROOT / "docs" / "README.md").read_text("utf-8")
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/*/*.md")}
    assert set(re.findall(r"\]\((\w[^)]*)\)", index)) == pages


def test_the_researchers_tutorial_quotes_the_notebook():
    """So its code is run too, by test_example_notebook.py."""
    cells = json.loads((ROOT / "examples" / "study.ipynb").read_text("utf-8"))["cells"]
    code = {line.rstrip() for cell in cells for line in cell["source"]}
    tutorial = (ROOT / "docs" / "tutorials" / "researcher.md").read_text("utf-8")
    quoted = "".join(re.findall(r"```python\n(.*?)```", tutorial, re.S)).splitlines()
    assert quoted and set(quoted) <= code
