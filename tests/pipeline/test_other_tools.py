"""Training and predicting with other tools' features, and with sheets that have been respelt."""

from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

from tests.cohorts import load_cohort, write_cohort
from tests.drawing import PINK, draw, write_slide
from tpmil.errors import TPMILError
from tpmil.features.files import read_bag
from tpmil.features.recipe import DEFAULT_ENCODER, Recipe
from tpmil.model.checkpoint import write_checkpoint
from tpmil.model.run import load_model
from tpmil.slides.grid import patch_side
from tpmil.slides.slide import open_slide
from tpmil.tables import read_table


@pytest.fixture
def files(tmp_path):
    write_cohort(tmp_path)
    return sorted((tmp_path / "features").iterdir())


@pytest.fixture
def train(tpmil, tmp_path, short_epochs):
    def run(*more):
        inputs = "--features", tmp_path / "features", "--labels", tmp_path / "labels.csv"
        quick = "--folds", 2, "--epochs", 1, "--workers", 1, "--device", "cpu"
        printed = tpmil("train", *inputs, *quick, "--out", tmp_path / "run", *more)
        assert printed.status == 0, printed.complaints
        return printed.said

    return run


@pytest.fixture
def predict(tpmil, tmp_path):
    def run(source, *more, model=tmp_path / "run"):
        printed = tpmil("predict", source, "--model", model, "--out", tmp_path / "out", *more)
        return printed, read_table(tmp_path / "out/predictions.csv").set_index("slide_id")

    return run


def as_stamp(paths, extractor):
    for path in paths:
        with h5py.File(path.with_suffix(".h5"), "w") as file:
            file["feats"] = read_bag(path).features.numpy()
            file.attrs.update(extractor=extractor, tile_size_um=256.0, tile_size_px=224)


def as_trident(paths):
    for seed, path in enumerate(paths):
        with h5py.File(path.with_suffix(".h5"), "w") as file:
            file["features"] = np.random.default_rng(seed).random((2, 1024))
            file["features"].attrs["encoder"] = "resnet50"
            file["coords"] = [[0, 0], [512, 0]]
            file["coords"].attrs.update(patch_size=256, target_magnification=20)


@pytest.mark.parametrize(
    ("one", "other"), [("virchow", "virchow2"), ("uni", "mstar"), ("ctranspath", "a-later-one")]
)
def test_features_of_two_stamp_extractors_do_not_train_one_model(files, tmp_path, one, other):
    as_stamp(files[::2], one)
    as_stamp(files[1::2], other)
    with pytest.raises(TPMILError, match=f"STAMP extractor {one} against {other}"):
        load_cohort(tmp_path)


def test_a_model_refuses_another_stamp_extractor_and_one_that_names_none_scores_as_before(
    files, train, predict, tmp_path
):
    as_stamp(files, "virchow")
    train()
    as_stamp(files[:1], "virchow2")
    _, table = predict(tmp_path / "features")
    assert list(table.index[table.status == "failed"]) == ["A0"]
    assert "virchow2 against virchow" in table.message["A0"]
    for encoder in None, "owner/named-by-the-user":
        earlier = replace(load_model(tmp_path / "run").model, recipe=Recipe(encoder, 8 / 7, 224))
        write_checkpoint(earlier, tmp_path / "earlier.safetensors")
        assert predict(tmp_path / "features", model=tmp_path / "earlier.safetensors")[0].status == 0


@pytest.mark.parametrize(
    ("options", "recipe", "side"),
    [
        ((), Recipe(DEFAULT_ENCODER, 0.5, 256, 224, magnification=20), 512),
        (("--mpp", 0.5), Recipe(DEFAULT_ENCODER, 0.5, 256, 224), 565),
        (("--mpp", 0.4, "--input-size", 256), Recipe(DEFAULT_ENCODER, 0.4, 256, 256), 452),
    ],
)
def test_a_model_of_tridents_features_cuts_as_trident_does_unless_the_user_says_otherwise(
    files, train, predict, tmp_path, options, recipe, side
):
    as_trident(files)
    assert ("224 px is assumed" in train(*options)) == ("--input-size" not in options)
    assert load_model(tmp_path / "run").model.recipe == recipe
    assert predict(tmp_path / "features")[0].status == 0
    pixels = draw((1024, 512), mpp=0.2265, blobs=[(0.5, 0.5, 2, PINK)])
    predict(write_slide(tmp_path / "new.tiff", pixels, mpp=0.2265))
    assert set(read_table(tmp_path / "out/new/patches.csv")["size"]) == {side}


@pytest.mark.parametrize(
    ("mpp", "side"), [(0.12, 1024), (0.17, 768), (0.29, 512), (0.32, 256), (1.15, 128)]
)
def test_a_magnification_is_reckoned_from_the_scans_nominal_power(tmp_path, mpp, side):
    with open_slide(write_slide(tmp_path / "a.tiff", draw((256, 256)), mpp=mpp)) as slide:
        assert patch_side(slide, 0.5, 256, magnification=20) == side


@pytest.mark.parametrize(("in_file", "in_sheet"), [("{:04}", "{}"), ("S-{}b", "s-{}B")])
def test_respelt_ids_are_matched_and_named_in_training_splits_and_prediction(
    files, train, predict, tmp_path, in_file, in_sheet
):
    sheet = pd.read_csv(tmp_path / "labels.csv")
    for number, path in enumerate(files):
        path.rename(path.with_stem(in_file.format(number)))
    sheet["slide_id"] = [in_sheet.format(number) for number in range(len(files))]
    sheet.to_csv(tmp_path / "labels.csv", index=False)
    roles = np.where(sheet.case_id.str.endswith("5"), "test", "train")
    sheet.assign(split=roles).to_csv(tmp_path / "split.csv", index=False)
    example = f"spell differently: {in_sheet.format(0)} as {in_file.format(0)}"
    said = train("--splits", tmp_path / "split.csv")
    assert said.count(example) == 2 and "split.csv: Matched 14 IDs" in said
    tested = read_table(tmp_path / "run/predictions.csv").slide_id
    assert sorted(tested) == sorted(map(in_file.format, (6, 13)))
    printed, table = predict(tmp_path / "features", "--labels", tmp_path / "labels.csv")
    assert example in printed.said and table.label[in_file.format(13)] == "B"


def test_an_id_that_could_mean_two_files_is_matched_to_neither(files, tmp_path):
    for name in "07", "007":
        torch.save(torch.ones(2, 16), tmp_path / f"features/{name}.pt")
    with (tmp_path / "labels.csv").open("a") as sheet:
        sheet.write("7,p,A\n")
    assert "with no feature file: 7." in load_cohort(tmp_path).notes[0]


def test_a_label_of_1_0_is_the_class_1_and_no_label_is_not_the_class_0(
    files, train, predict, tmp_path
):
    labels = tmp_path / "labels.csv"
    labels.write_text(labels.read_text().replace(",A\n", ",0\n").replace(",B\n", ",1\n"))
    train()
    labels.write_text("slide_id,label\nB0,1.0\nB2,NA\n")
    _, table = predict(tmp_path / "features", "--labels", labels)
    assert table.label[table.label != ""].to_dict() == {"B0": "1"}
