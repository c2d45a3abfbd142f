import csv

import numpy as np
import openslide
import pytest
from PIL import Image

from tpmil.demo.cohort import draw_cohort, draw_slide
from tpmil.demo.masks import NORMAL, SUBTYPES
from tpmil.errors import TPMILError
from tpmil.slides.slide import SYNTHETIC_MARK

SMALL = (1536, 1024)
TINY = (512, 384)


def pixels(path, level=0, shrink=1):
    with openslide.OpenSlide(path) as slide:
        image = slide.read_region((0, 0), level, slide.level_dimensions[level])
    return np.asarray(image.convert("RGB").reduce(shrink), float)


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize(("mpp", "dimensions"), [(0.5, (1001, 777)), (0.25, (2002, 1554))])
def test_openslide_reads_the_size_the_scale_and_the_synthetic_mark(tmp_path, mpp, dimensions):
    draw_slide(tmp_path / "a.tiff", "Squamous", 0, size=(1001, 777), mpp=mpp)
    with openslide.OpenSlide(tmp_path / "a.tiff") as slide:
        assert slide.dimensions == dimensions
        assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(mpp)
        assert SYNTHETIC_MARK in slide.properties["tiff.ImageDescription"]


def test_a_lower_level_shows_the_same_picture(tmp_path):
    draw_slide(tmp_path / "a.tiff", "Adenocarcinoma", 1, size=SMALL)
    difference = pixels(tmp_path / "a.tiff", level=1) - pixels(tmp_path / "a.tiff", shrink=4)
    assert np.abs(difference).mean() < 6


def test_a_40x_scan_shows_the_same_tissue(tmp_path):
    mask = draw_slide(tmp_path / "20.tiff", "Adenocarcinoma", 2, size=SMALL)
    finer = draw_slide(tmp_path / "40.tiff", "Adenocarcinoma", 2, size=SMALL, mpp=0.25)
    assert np.array_equal(mask, finer)
    assert np.abs(pixels(tmp_path / "40.tiff", shrink=2) - pixels(tmp_path / "20.tiff")).mean() < 4


@pytest.mark.parametrize("label", SUBTYPES)
def test_the_mask_lies_on_glass_lung_and_darker_tumour(tmp_path, label):
    mask = draw_slide(tmp_path / "a.tiff", label, 3, size=(2048, 1536), tumour_share=0.4)
    red = pixels(tmp_path / "a.tiff", shrink=16)[..., 0]
    tumour = mask == 2 + SUBTYPES.index(label)
    assert tumour.sum() / (mask > 0).sum() == pytest.approx(0.4, abs=0.05)
    assert np.quantile(red[mask == 0], 0.05) > 240
    assert red[tumour].mean() + 25 < red[mask == 1].mean() < 225


def test_a_normal_slide_has_no_tumour(tmp_path):
    assert set(draw_slide(tmp_path / "a.tiff", NORMAL, 0, size=SMALL).flat) == {0, 1}


@pytest.mark.parametrize(
    "wrong",
    [{"label": "Melanoma"}, {"seed": -1}, {"size": (900, 10)}, {"mpp": 0}, {"tumour_share": 40}],
)
def test_a_slide_that_cannot_be_drawn_is_refused(tmp_path, wrong):
    with pytest.raises(TPMILError):
        draw_slide(tmp_path / "a.tiff", **{"label": NORMAL, "seed": 0, "size": TINY, **wrong})


def test_a_cohort_cycles_through_its_labels_and_writes_the_sheet_last(tmp_path):
    paths = []
    for path in draw_cohort(tmp_path, count=3, seed=5, size=SMALL):
        assert path.is_file()
        assert not (tmp_path / "labels.csv").exists()
        paths.append(path)
    rows = list(csv.DictReader((tmp_path / "labels.csv").read_text().splitlines()))
    assert paths == [tmp_path / "slides" / f"synthetic-5-0{n}.tiff" for n in range(3)]
    assert [row["slide_id"] for row in rows] == [path.stem for path in paths]
    assert [row["label"] for row in rows] == ["Adenocarcinoma", "Squamous", "Adenocarcinoma"]
    assert len({row["case_id"] for row in rows}) == 3
    masks = [np.asarray(Image.open(tmp_path / "masks" / f"{path.stem}.png")) for path in paths]
    assert [mask.max() for mask in masks] == [2, 3, 2]


def test_a_cohort_drawn_again_has_the_same_bytes(tmp_path):
    list(draw_cohort(tmp_path, count=2, size=TINY))
    first = files(tmp_path)
    list(draw_cohort(tmp_path, count=2, size=TINY))
    assert len(first) == 5
    assert files(tmp_path) == first


def test_cohorts_of_different_seeds_share_no_slide(tmp_path):
    cohorts = [draw_cohort(tmp_path, count=2, seed=s, labels=[NORMAL], size=TINY) for s in (0, 1)]
    assert len({path.read_bytes() for cohort in cohorts for path in cohort}) == 4


@pytest.mark.parametrize(
    "sheet", [b"slide_id,case_id,label\nS1,P1,LUAD\n", b"slide_id,case_id,label\n\xff\xfe", b"x"]
)
def test_someone_elses_label_sheet_is_left_alone(tmp_path, sheet):
    (tmp_path / "labels.csv").write_bytes(sheet)
    with pytest.raises(TPMILError, match=r"labels\.csv"):
        list(draw_cohort(tmp_path, count=1, size=TINY))
    assert list(files(tmp_path).values()) == [sheet]
