"""Kills, full disks and files past the limits."""

import json
import random
import re
import signal
import sys
import zipfile

import h5py
import numpy as np
import openpyxl
import pytest
import tifffile
import torch

from tests.cohorts import write_cohort
from tests.drawing import PINK, draw, jpeg_claiming, write_slide
from tpmil.cli.main import main
from tpmil.cohort.sheets import read_sheet
from tpmil.features.files import find_feature_files, read_bag
from tpmil.features.recipe import Recipe
from tpmil.model.checkpoint import read_checkpoint
from tpmil.model.clam import import_clam
from tpmil.slides.finding import find_slides
from tpmil.slides.grid import find_patches
from tpmil.slides.slide import open_slide

if sys.platform != "linux":
    pytest.skip("needs fork and Linux's resource limits", allow_module_level=True)

from tests import faults


def finish(words):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([str(word) for word in words])


def results(folder):
    """What a user sees in a folder, apart from when and by which command a run was made."""
    found = {path.name: path.read_bytes() for path in folder.glob("[!.]*")}
    if "run.json" in found:
        found["run.json"] = json.dumps(json.loads(found["run.json"]) | {"provenance": None})
    if "report.html" in found:
        found["report.html"] = re.sub(
            rb"(?s)<title>.*?</h1>|<dl>.*</dl>", b"", found["report.html"]
        )
    return found


@pytest.fixture(scope="module", params=["extract", "train"])
def command(request, tmp_path_factory):
    """The words of a command up to --out, and the files that it writes when left in peace."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "extract":
        for name, width in ("a", 256), ("b", 1024), ("c", 512):
            write_slide(folder / f"{name}.tif", draw((width, 256), blobs=[(0.5, 0.5, 9, PINK)]))
        words = ["extract", folder, "--input-size", 32, "--precision", "fp32"]
    else:
        write_cohort(folder)
        words = ["train", "--features", folder / "features", "--labels", folder / "labels.csv"]
        words += ["--folds", 2, "--epochs", 2, "--workers", 1]
    words += ["--device", "cpu", "--out"]
    finish([*words, folder / "out"])
    return words, results(folder / "out")


def test_a_command_killed_again_and_again_keeps_what_it_finished(command, tmp_path):
    (words, expected), rng, out = command, random.Random(0), tmp_path / "out"
    # Each file is three changes: it is written, renamed and cleared up after.
    kills, latest = (3, 6) if words[0] == "extract" else (7, 20)
    finished, torn = {}, 0
    for _ in range(kills):
        moment, size = rng.randint(1, latest), rng.randint(1, 300)
        assert faults.in_child(faults.killed, [*words, out], moment, size) in (
            signal.SIGKILL,
            (0, []),
        )
        assert finished.items() <= (finished := results(out)).items() <= expected.items()
        torn += any(path.stat().st_size == size for path in out.rglob(".*.part"))
        assert not find_slides([out])
        assert {path.name for path in find_feature_files(out).values()} <= set(expected)
    assert torn and finished
    finish([*words, out])
    assert results(out) == expected


def test_a_full_disk_is_named_and_costs_nothing_that_was_finished(command, tmp_path):
    (words, expected), out = command, tmp_path / "out"
    status, (complaint,) = faults.in_child(faults.on_a_full_disk, [*words, out], 20_000)
    assert status == 1 and complaint.endswith("could not be read or written: File too large.")
    assert complaint.startswith(str(out)) and ".part" not in complaint
    assert results(out) and results(out).items() < expected.items()
    assert not list(out.rglob("*.part"))
    finish([*words, out])
    assert results(out) == expected


def claiming(path, tile=None, **tags):
    """A TIFF of a few bytes, whose header claims more."""
    tifffile.imwrite(path, np.zeros((16, 16, 3), np.uint8), compression="zlib", tile=tile)
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages.first.tags[name].overwrite(value)
    return path


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def cut_into_pixels(path):
    with open_slide(path, mpp=8) as slide:
        find_patches(slide, 8, 1)


def test_past_each_limit_the_refusal_is_clear_and_needs_little_memory_or_time(tmp_path):
    wide = claiming(tmp_path / "wide.tif", ImageWidth=3_000_000)
    strip = claiming(
        tmp_path / "strip.tif", ImageWidth=20_000, ImageLength=20_000, RowsPerStrip=20_000
    )
    flat = claiming(tmp_path / "flat.tif", (16, 16), ImageWidth=400_000, ImageLength=400_000)
    photo = jpeg_claiming(tmp_path / "photo.jpg", 32_639)
    solid = write_slide(tmp_path / "solid.tif", draw((800, 800), blobs=[(0.5, 0.5, 2, PINK)]))
    with h5py.File(tmp_path / "hollow.h5", "w") as file:
        file.create_dataset("features", (10**7, 1024), "f2", chunks=True)
    torch.save(torch.ones(1).half().expand(10**7, 1024), tmp_path / "hollow.pt")
    with zipfile.ZipFile(
        tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as bomb:
        bomb.writestr("xl/sharedStrings.xml", bytes(101 * 10**6))
    book = openpyxl.Workbook()
    for row in range(1, 1000):
        book.active.cell(row, 1, "slide_id")
    book.active["XFD1"] = "far"
    book.save(tmp_path / "far.xlsx")
    (tmp_path / "cells.csv").write_text("slide_id,label" + "," * 10**5 + "\na,X" * 10**5)
    checkpoint = sparse(tmp_path / "big.safetensors", 2 * 10**9)
    limits = [
        ("2,000,000 pixels a side", open_slide, wide),
        ("170,000,000 pixels in one piece", open_slide, strip),
        ("170,000,000 pixels in one piece", open_slide, photo),
        ("100,000,000,000 pixels", open_slide, flat),
        ("500,000 patches", cut_into_pixels, solid),
        ("8 GB", read_bag, tmp_path / "hollow.h5"),
        ("8 GB", read_bag, tmp_path / "hollow.pt"),
        ("8 GB", read_bag, sparse(tmp_path / "big.csv", 9 * 10**9)),
        ("1 GB", read_checkpoint, checkpoint),
        ("1 GB", import_clam, checkpoint, ("A", "B"), Recipe()),
        ("100 MB", read_sheet, tmp_path / "big.csv"),
        ("100 MB", read_sheet, tmp_path / "bomb.xlsx"),
        ("10,000,000 cells", read_sheet, tmp_path / "far.xlsx"),
        ("10,000,000 cells", read_sheet, tmp_path / "cells.csv"),
    ]
    messages = faults.in_child(faults.refusals, [call for _, *call in limits], 2**30, 20)
    for message, (limit, _, path, *_) in zip(messages, limits, strict=True):
        assert message.startswith(path.name) and limit in message
