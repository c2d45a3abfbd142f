import io
import sys

import h5py
import pytest
import torch
from PIL import Image

from tests.drawing import PINK, draw, write_slide
from tpmil.demo.cohort import draw_slide
from tpmil.features.files import read_bag
from tpmil.tables import read_table

SMALL = draw((256, 256), blobs=[(0.5, 0.5, 2, PINK)])


def statuses(out):
    return read_table(out / "predictions.csv").set_index("slide_id").status.to_dict()


def test_half_copied_slides_fail_alone_and_nothing_is_written_beside_slides(tpmil, tmp_path):
    slides = tmp_path / "slides"
    for name in "a.1.svs", "a.2.SVS", "._a.1.svs", "cut.tif":
        write_slide(slides / name, SMALL)
    Image.fromarray(SMALL).save(slides / "torn.jpg")
    for path in slides / "cut.tif", slides / "torn.jpg":
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    def listing():
        return {path: path.stat().st_mtime_ns for path in (slides, *slides.iterdir())}

    before = listing()
    outcome = tpmil("predict", slides, "--slide-mpp", 0.5, "--out", tmp_path / "out")
    failed = {name: status == "failed" for name, status in statuses(tmp_path / "out").items()}
    assert failed == {"a.1": False, "a.2": False, "cut": True, "torn": True}
    assert outcome.status == 1 and listing() == before


def test_features_made_another_way_are_refused_or_without_a_recipe_unfamiliar(tpmil, tmp_path):
    slide, features = tmp_path / "a.tiff", tmp_path / "features"
    draw_slide(slide, "Squamous", 3, size=(1280, 1024), tumour_share=0.7)
    ways = {"same": [], "size": ["--input-size", 128], "scale": ["--mpp", 1]}
    for name, options in ways.items():
        tpmil("extract", slide, "--out", features, *options)
        bag = read_bag((features / "a.h5").rename(features / f"{name}.h5"))
        with h5py.File(features / f"bare {name}.h5", "w") as file:
            file["features"] = bag.features.numpy()
    tpmil("predict", features, "--out", tmp_path / "out")
    assert statuses(tmp_path / "out") == {
        "same": "ok",
        "size": "failed",
        "scale": "failed",
        "bare same": "ok",
        "bare size": "unfamiliar",
        "bare scale": "unfamiliar",
    }


def test_a_name_that_the_log_cannot_hold_does_not_end_the_batch(tpmil, tmp_path, monkeypatch):
    torch.save(torch.rand(8, 1024), tmp_path / "肺.pt")
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", log := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert tpmil("predict", tmp_path / "肺.pt", "--out", tmp_path / "out").status == 0
    assert list(statuses(tmp_path / "out")) == ["肺"]
    assert rb"\u80ba: " in log.buffer.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_unicode_does_not_cost_the_predictions(tpmil, tmp_path):
    with (tmp_path / "caf\udce9.pt").open("wb") as file:
        torch.save(torch.rand(8, 1024), file)
    assert tpmil("predict", tmp_path, "--out", tmp_path / "out").status == 0
    assert list(statuses(tmp_path / "out")) == [r"caf\udce9"]
