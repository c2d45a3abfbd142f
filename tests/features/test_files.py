import tracemalloc
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.files import find_feature_files, read_bag, write_bag
from tpmil.features.recipe import DEFAULT_RECIPE, Recipe
from tpmil.slides.grid import PatchGrid

FEATURES = np.arange(20, dtype=np.float32).reshape(5, 4)
# Two pieces of tissue, each with a grid of its own.
COORDS = np.array([[10, 20], [10, 532], [522, 20], [2003, 20], [2003, 532]])


def write_h5(path, attributes=None, **datasets):
    """`attributes` are by dataset; the file's own are under "/"."""
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for name, values in (attributes or {}).items():
            file[name].attrs.update(values)
    return path


def test_our_file_keeps_the_whole_bag_where_clam_and_trident_look_for_it(tmp_path):
    recipe = replace(DEFAULT_RECIPE, mean=(0.1, 0.2, 0.3), weights="abc")
    bag = Bag("a.1", torch.tensor(FEATURES), PatchGrid(COORDS, 512), recipe, 2, "int8", True)
    write_bag(bag, tmp_path / "a.1.h5")
    read = read_bag(tmp_path / "a.1.h5")
    assert replace(read, features=None, grid=None, path=None) == replace(
        bag, features=None, grid=None
    )
    assert torch.equal(read.features, bag.features) and read.grid.box(3) == bag.grid.box(3)
    with h5py.File(tmp_path / "a.1.h5") as file:
        assert (file["features"][()] == FEATURES).all() and (file["coords"][()] == COORDS).all()
        assert file["coords"].attrs["patch_size_level0"] == 512


@pytest.mark.parametrize("count", [1, 127, 20_000])
def test_writing_makes_no_copy_of_the_features_and_wastes_no_room(tmp_path, count):
    features, path = torch.randn(count, 512), tmp_path / "a.h5"
    grid = PatchGrid(np.arange(2 * count).reshape(count, 2), 256)
    tracemalloc.start()
    write_bag(Bag("a", features, grid, DEFAULT_RECIPE), path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 10**6
    assert path.stat().st_size < features.nbytes + grid.coords.nbytes + 20_000
    read = read_bag(path)
    assert torch.equal(read.features, features) and np.array_equal(read.grid.coords, grid.coords)


def test_clams_patch_size_is_read_off_its_coordinates(tmp_path):
    bag = read_bag(write_h5(tmp_path / "a.h5", features=FEATURES, coords=COORDS))
    assert (bag.grid.size, bag.grid.coords.tolist(), bag.recipe) == (512, COORDS.tolist(), Recipe())


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("resnet50", Recipe(DEFAULT_RECIPE.encoder, 0.5, 256, magnification=20)),
        ("uni_v1", Recipe("uni", 0.5, 256, magnification=20)),
        ("conch_v15", Recipe("conch_v15", 0.5, 256, magnification=20)),
    ],
)
def test_tridents_attributes_become_a_recipe(tmp_path, name, recipe):
    cut = {"patch_size": 256, "patch_size_level0": 1024, "target_magnification": 20}
    attributes = {"features": {"encoder": name}, "coords": cut}
    bag = read_bag(write_h5(tmp_path / "a.h5", attributes, features=FEATURES, coords=COORDS))
    assert (bag.recipe, bag.grid.size) == (recipe, 1024)


def test_stamps_microns_become_pixels_once_the_slides_scale_is_known(tmp_path):
    attributes = {"/": {"tile_size_um": 112.0, "tile_size_px": 224, "extractor": "uni2"}}
    feats, coords = FEATURES.astype(np.float16), COORDS.astype(np.float32)
    path = write_h5(tmp_path / "a.h5", attributes, feats=feats, coords=coords)
    bag = read_bag(path, 0.25)
    assert (bag.grid.size, bag.grid.coords.tolist()) == (448, (4 * COORDS).tolist())
    assert bag.features.dtype == torch.float32
    assert bag.recipe == Recipe("uni2-h", 0.5, 224, extractor="uni2")
    assert read_bag(path).grid is None


def test_the_tile_size_of_stamp_2_0_places_its_patches_if_it_is_in_microns(tmp_path):
    about = {"tile_size": 256.0, "extractor": "mahmood-uni-77ffbca1-0a1b2c3d"}
    path = write_h5(tmp_path / "a.h5", {"/": about | {"unit": "um"}}, feats=FEATURES, coords=COORDS)
    bag = read_bag(path, 0.5)
    assert (bag.grid.size, bag.grid.coords.tolist()) == (512, (2 * COORDS).tolist())
    assert bag.recipe == Recipe(extractor="uni")
    assert read_bag(write_h5(path, {"/": about}, feats=FEATURES, coords=COORDS), 0.5).grid is None


@pytest.mark.parametrize(
    "array",
    [FEATURES, FEATURES[None], FEATURES[:, None], FEATURES.astype(">f8"), FEATURES.T.copy().T],
    ids=["rows", "a batch of one slide", "batches of one patch", "big-endian", "by column"],
)
def test_an_array_gives_the_same_features_however_it_was_saved(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    torch.save(array, tmp_path / "a.pt")
    write_h5(tmp_path / "a.h5", features=array)
    for suffix in ".npy", ".pt", ".h5":
        features = read_bag(tmp_path / f"a{suffix}").features
        assert features.dtype == torch.float32 and features.tolist() == FEATURES.tolist()


@pytest.mark.parametrize("kind", [torch.tensor, np.array])
@pytest.mark.parametrize("key", ["features", "feats", "embeddings"])
def test_a_saved_dict_gives_features_and_their_places(tmp_path, kind, key):
    saved = {key: kind(FEATURES[None]), "coords": kind(COORDS[None]), "label": np.int64(1)}
    torch.save(saved, tmp_path / "a.pt")
    bag = read_bag(tmp_path / "a.pt")
    assert bag.features.tolist() == FEATURES.tolist()
    assert (bag.grid.coords.tolist(), bag.grid.size) == (COORDS.tolist(), 512)


class Call:
    """Unpickling it calls the function."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_code_that_is_pickled_in_an_array_or_a_dict_is_not_run(tmp_path):
    code = Call(Path.touch, tmp_path / "ran")
    np.save(tmp_path / "array.npy", np.array([code]))
    torch.save(np.array([code]), tmp_path / "array.pt")
    torch.save({"features": FEATURES, "note": code}, tmp_path / "dict.pt")
    torch.save(Call(np.ndarray, (5, 4), "f4"), tmp_path / "constructor.pt")
    for name in "array.npy", "array.pt", "dict.pt", "constructor.pt":
        with pytest.raises(TPMILError, match="not a feature file"):
            read_bag(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_the_size_limit_counts_arrays_as_they_would_be_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("tpmil.features.files.MAX_BYTES", 10**6)
    halves = np.zeros((300, 1000), np.float16)
    np.save(tmp_path / "array.npy", halves)
    torch.save(halves, tmp_path / "array.pt")
    torch.save({"feats": FEATURES, "coords": torch.ones(1).expand(10**6, 2)}, tmp_path / "dict.pt")
    for name in "array.npy", "array.pt", "dict.pt":
        with pytest.raises(TPMILError, match="more than 1 MB"):
            read_bag(tmp_path / name)


def test_dsmils_table_and_clams_tensor_are_features_without_places(tmp_path):
    pd.DataFrame(FEATURES).to_csv(tmp_path / "a.csv", index=False)
    torch.save(torch.tensor(FEATURES).half(), tmp_path / "a.pt")
    for bag in map(read_bag, tmp_path.glob("a.*")):
        assert torch.equal(bag.features, torch.tensor(FEATURES)) and bag.grid is None


@pytest.mark.parametrize(
    ("datasets", "fault"),
    [
        ({"features": FEATURES * np.nan}, "NaN"),
        ({"features": FEATURES[:0], "coords": COORDS[:0]}, "no patches"),
        ({"features": FEATURES[0]}, "not a row per patch"),
        ({"features": FEATURES, "coords": COORDS[:3]}, "5 features but 3 coordinates"),
        ({"coords": COORDS}, "coordinates but no features"),
        ({"features": np.stack([FEATURES] * 2)}, "not a row per patch"),
        ({"pixels": FEATURES}, "not a feature file"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, datasets, fault):
    with pytest.raises(TPMILError, match=rf"^a\.h5 .*{fault}"):
        read_bag(write_h5(tmp_path / "a.h5", **datasets))


@pytest.mark.parametrize("suffix", [".h5", ".pt", ".csv", ".npy"])
@pytest.mark.parametrize("content", [b"", b"hello,world\n", bytes(range(129, 256))])
def test_any_other_file_is_not_a_feature_file(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(TPMILError, match="not a feature file"):
        read_bag(tmp_path / f"a{suffix}")


def test_arrays_that_are_not_features_are_passed_over_but_damaged_ones_are_listed(tmp_path):
    features = np.random.default_rng(0).normal(size=(1, 5, 16))
    others = {
        "coords": COORDS,
        "microns": COORDS / 3,
        "masks": np.eye(16, dtype=bool),
        "float masks": np.eye(16),
        "pictures": np.full((16, 16, 3), 0.5),
        "annotations": np.array({"tumour": []}),
    }
    for name, array in {"features": features, **others}.items():
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", array)
    (tmp_path / "b.npy").write_bytes((tmp_path / "features/a.npy").read_bytes()[:200])
    assert find_feature_files(tmp_path) == {
        "a": tmp_path / "features/a.npy",
        "b": tmp_path / "b.npy",
    }


def test_clams_coordinates_do_not_hide_the_features_of_the_same_name(tmp_path):
    (tmp_path / "patches").mkdir()
    for name in "abc":
        write_h5(tmp_path / f"patches/{name}.h5", coords=COORDS)
    (tmp_path / "a.h5").touch()
    (tmp_path / "b.pt").touch()
    found = find_feature_files(tmp_path).values()
    assert set(found) == {tmp_path / name for name in ("a.h5", "b.pt", "patches/c.h5")}


def test_a_folder_gives_each_slides_best_file_and_no_sheets(tmp_path):
    for name in "h5_files/a.h5", "pt_files/a.pt", "pt_files/b.pt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "c.csv").write_text("0,1\n1,2\n")
    (tmp_path / "labels.csv").write_text("slide_id,label\n")
    assert {path.name for path in find_feature_files(tmp_path).values()} == {
        "a.h5",
        "b.pt",
        "c.csv",
    }
    (tmp_path / "a.h5").touch()
    with pytest.raises(TPMILError, match="Two feature files have the ID a"):
        find_feature_files(tmp_path)
