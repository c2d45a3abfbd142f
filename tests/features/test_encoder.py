import re
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

from benchmarks.random_weights import write_random_weights
from tests.features.comparing import BICUBIC, BILINEAR, IMAGENET, error, through_pillow
from tpmil.demo.cohort import draw_slide
from tpmil.errors import TPMILError
from tpmil.features.devices import choose_device
from tpmil.features.download import supplied_path
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import Extraction
from tpmil.features.files import read_bag
from tpmil.features.recipe import DEFAULT_RECIPE, Recipe
from tpmil.slides.slide import open_slide

TINY = "test_resnet.r160_in1k"


def exact(name, **options):
    return Encoder(replace(DEFAULT_RECIPE, encoder=name), device="cpu", precision="fp32", **options)


def save_tiny(path, change=lambda weights: weights):
    torch.save(change(timm.create_model(TINY).state_dict()), path)
    return path


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 2e-3), ("auto", 2e-2)])
def test_clams_own_features_are_reproduced(real_data, precision, limit):
    bag = read_bag(real_data / "clam_cptac/features/C3L-03262-22.h5")
    files = sorted((real_data / "clam_cptac/patches").glob("*.png"))
    places = [[int(n) for n in re.findall(r"_[xy]_(\d+)", file.name)] for file in files]
    theirs = bag.features[[bag.grid.coords.tolist().index(place) for place in places]]
    encoder = Encoder(replace(DEFAULT_RECIPE, input_size=256), precision=precision, device="cpu")
    ours = encoder(np.stack([Image.open(file).convert("RGB") for file in files]))
    assert error(ours, theirs) < limit


def test_the_default_is_resnet_50_to_layer3_on_patches_resized_to_224(encoder, patches):
    network = timm.create_model("resnet50.tv_in1k", pretrained=True, features_only=True).eval()
    theirs = network(through_pillow(patches, BILINEAR, *IMAGENET))[3].mean((2, 3))
    assert error(encoder(patches), theirs) < 0.02


@pytest.mark.parametrize("name", ["vit_tiny_patch16_224.augreg_in21k_ft_in1k", "resnet18.a1_in1k"])
def test_a_timm_model_by_name_gives_timms_own_output(name, patches):
    network = timm.create_model(name, pretrained=True, num_classes=0).eval()
    settings = network.pretrained_cfg
    theirs = network(through_pillow(patches, BICUBIC, settings["mean"], settings["std"]))
    assert error(exact(f"timm/{name}")(patches), theirs) < 0.01


def test_dsmils_embedder_maps_by_position_and_takes_unnormalised_pixels(patches):
    network = torchvision.models.resnet18(norm_layer=torch.nn.InstanceNorm2d).eval()
    network.fc = torch.nn.Identity()
    saved = {f"module.features.{i}.weight": w for i, w in enumerate(network.state_dict().values())}
    saved |= {"module.l1.weight": torch.ones(512, 512), "module.l1.bias": torch.ones(512)}
    path = supplied_path("dsmil", "model.pth")
    path.parent.mkdir(parents=True)
    torch.save(saved, path)
    patches = patches[:, :224, :224].copy()
    theirs = network(through_pillow(patches, BILINEAR, 0, 1))
    assert error(exact("dsmil")(patches), theirs) < 1e-3


def test_a_model_refuses_other_weights_than_it_was_trained_on(tmp_path, patches):
    own, other = save_tiny(tmp_path / "own.pt"), save_tiny(tmp_path / "other.pt")
    recipe = exact(TINY, weights=own).recipe
    assert Encoder(recipe, weights=own).recipe == recipe
    with pytest.raises(TPMILError, match=r"other weights .*other\.pt.*--weights"):
        Encoder(recipe, weights=other)


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {},
        lambda weights: dict(list(weights.items())[1:]),
    ],
    ids=["empty", "incomplete"],
)
def test_a_file_that_lacks_weights_is_refused(tmp_path, change, monkeypatch):
    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", pytest.fail)
    with pytest.raises(TPMILError, match=r"w\.pt does not hold the weights"):
        exact(TINY, weights=save_tiny(tmp_path / "w.pt", change))


def test_features_that_are_not_numbers_are_an_error(tmp_path, patches):
    broken = save_tiny(tmp_path / "w.pt", lambda w: w | {"bn1.bias": w["bn1.bias"] + torch.nan})
    with pytest.raises(TPMILError, match="NaN or infinity"):
        exact(TINY, weights=broken)(patches)


def test_an_incomplete_recipe_names_its_gaps():
    with pytest.raises(TPMILError, match="did not record their encoder, input size"):
        Encoder(Recipe(mpp=0.5, patch_size=256))


@pytest.mark.parametrize("name", ["tpu", "cuda:99", "cuda:x"])
def test_a_device_that_is_not_there_is_named(name):
    with pytest.raises(TPMILError, match=f"no device “{name}”"):
        choose_device(name)


@pytest.mark.skipif(choose_device().type == "cpu", reason="this machine has no GPU")
def test_the_gpu_is_used_unasked_and_gives_the_cpus_features(tmp_path):
    weights = write_random_weights(DEFAULT_RECIPE.encoder, tmp_path / "w.safetensors")
    draw_slide(tmp_path / "a.tiff", "Squamous", 1, size=(2048, 1536))
    gpu, cpu = Encoder(weights=weights), exact(DEFAULT_RECIPE.encoder, weights=weights)
    with open_slide(tmp_path / "a.tiff") as slide:
        fast, slow = (Extraction(slide, each).run().features for each in (gpu, cpu))
    assert gpu.precision == "fp16"
    assert error(fast, slow) < 0.01
