import json
from dataclasses import replace

import h5py
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.transforms import CenterCrop

from tests.features.comparing import BICUBIC, BILINEAR, IMAGENET, error, through_pillow
from tpmil.errors import TPMILError
from tpmil.features.catalogue import CATALOGUE, canonical, spec_of
from tpmil.features.download import supplied_path
from tpmil.features.encoder import Encoder
from tpmil.features.files import read_bag
from tpmil.features.foreign import likely_input_size
from tpmil.features.recipe import DEFAULT_RECIPE

OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
SMALL = {"embed_dim": 48, "depth": 1, "num_heads": 2}


def build(spec):
    arguments = spec.arguments | {"img_size": 224, "num_classes": 0}
    return timm.create_model(spec.architecture, **arguments).eval()


def encode(name, patches, **options):
    recipe = replace(DEFAULT_RECIPE, encoder=name)
    return Encoder(recipe, device="cpu", precision="fp32", **options)(patches)


def supply_config(text, repository="lab/model"):
    path = supplied_path(repository, "config.json")
    path.parent.mkdir(parents=True)
    path.write_text(text)
    return path.parent


@pytest.mark.parametrize(
    ("name", "millions", "token_width"),
    [
        ("uni", 303, 1024),
        ("uni2-h", 681, 1536),
        ("virchow", 631, 1280),
        ("virchow2", 631, 1280),
        ("prov-gigapath", 1135, 1536),
        ("h-optimus-0", 1135, 1536),
        ("h-optimus-1", 1135, 1536),
        ("lunit-p8", 22, 384),
        ("lunit-p16", 22, 384),
        ("kaiko-vits8", 22, 384),
        ("kaiko-vits16", 22, 384),
        ("kaiko-vitb8", 86, 768),
        ("kaiko-vitb16", 86, 768),
        ("kaiko-vitl14", 303, 1024),
    ],
)
def test_each_foundation_model_is_built_at_its_full_size(name, millions, token_width):
    with torch.device("meta"):
        network = build(CATALOGUE[name])
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == millions
    assert network.num_features == token_width


@pytest.mark.parametrize(
    ("name", "resize", "colours", "first_patch_token"),
    [
        ("uni", BILINEAR, IMAGENET, None),
        ("uni2-h", BILINEAR, IMAGENET, None),
        ("virchow", BICUBIC, IMAGENET, 1),
        ("virchow2", BICUBIC, IMAGENET, 5),
        ("prov-gigapath", CenterCrop(224), IMAGENET, None),
        ("h-optimus-0", BILINEAR, OPTIMUS, None),
        ("h-optimus-1", BILINEAR, OPTIMUS, None),
        ("lunit-p16", BICUBIC, LUNIT, None),
        ("kaiko-vitb16", BILINEAR, (0.5, 0.5), None),
    ],
)
def test_each_foundation_model_is_fed_and_pooled_as_its_makers_say(
    name, resize, colours, first_patch_token, patches, tmp_path, monkeypatch
):
    """The real weights are gated, so this is a small network of the same make."""
    arguments = CATALOGUE[name].arguments | SMALL | {"init_values": 1, "mlp_ratio": 4}
    monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], arguments=arguments))
    network = build(CATALOGUE[name])
    torch.save(network.state_dict(), tmp_path / "w.bin")
    theirs = network(through_pillow(patches, resize, *colours))
    if first_patch_token:
        theirs = torch.cat([theirs[:, 0], theirs[:, first_patch_token:].mean(1)], 1)
    assert error(encode(name, patches, weights=tmp_path / "w.bin"), theirs) < 2e-3


def test_kaikos_vit_l_is_saved_for_518_px_and_run_at_224(patches, tmp_path, monkeypatch):
    spec = replace(CATALOGUE["kaiko-vitl14"], arguments=SMALL | {"init_values": 1})
    monkeypatch.setitem(CATALOGUE, "kaiko-vitl14", spec)
    network = timm.create_model(spec.architecture, dynamic_img_size=True, **spec.arguments).eval()
    save_file(network.state_dict(), tmp_path / "w.safetensors")
    theirs = network(through_pillow(patches, BILINEAR, 0.5, 0.5))
    assert error(encode("kaiko-vitl14", patches, weights=tmp_path / "w.safetensors"), theirs) < 2e-3


def test_h0_mini_gets_the_swiglu_that_its_config_cannot_name(patches):
    arguments = SMALL | {"init_values": 1, "global_pool": "", "img_size": 224}
    config = {"architecture": "vit_base_patch14_reg4_dinov2", "model_args": arguments}
    gated = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
    network = timm.create_model(config["architecture"], **arguments, **gated).eval()
    folder = supply_config(json.dumps(config), "bioptimus/H0-mini")
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    theirs = network(through_pillow(patches, BICUBIC, *OPTIMUS))[:, 0]
    assert error(encode("h0-mini", patches), theirs) < 2e-3


def test_tridents_lunit_is_cropped_and_normalised_as_timm_does_from_its_config(patches):
    settings = {"mean": [0.1] * 3, "std": [0.3] * 3, "interpolation": "bicubic", "crop_pct": 0.9}
    config = {"architecture": "vit_small_patch8_224", "model_args": SMALL}
    network = timm.create_model(config["architecture"], num_classes=0, **SMALL).eval()
    repository = "1aurent/vit_small_patch8_224.lunit_dino"
    folder = supply_config(json.dumps(config | {"pretrained_cfg": settings}), repository)
    save_file(network.state_dict(), folder / "model.safetensors")
    prepare = timm.data.create_transform(224, **settings)
    theirs = network(torch.stack([prepare(Image.fromarray(patch)) for patch in patches]))
    assert error(encode("lunit-vits8", patches), theirs) < 2e-3


@pytest.mark.parametrize(
    "name",
    [
        *("phikon", "phikon_v2", "hibou_l", "midnight12k", "h0-mini", "lunit-vits8"),
        *("kaiko-vits8", "kaiko-vits16", "kaiko-vitb8", "kaiko-vitb16", "kaiko-vitl14"),
    ],
)
def test_tridents_files_get_an_encoder_under_the_name_that_older_checkpoints_record(name, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", data=[[1.0, 2.0]]).attrs["encoder"] = name
        cut = {"target_magnification": 20, "patch_size": 224, "patch_size_level0": 448}
        file.create_dataset("coords", data=[[0, 0]]).attrs.update(cut)
    recipe = read_bag(tmp_path / "a.h5").recipe
    assert (recipe.encoder, likely_input_size(recipe)) == (name, 224)


def test_a_repository_is_built_from_its_config_and_gives_one_vector_a_patch(patches):
    config = {
        "architecture": "vit_small_patch16_224",
        "model_args": SMALL | {"global_pool": ""},
        "pretrained_cfg": {"mean": [0.1] * 3, "std": [0.3] * 3, "interpolation": "bilinear"},
    }
    network = timm.create_model(config["architecture"], num_classes=0, **SMALL).eval()
    save_file(network.state_dict(), supply_config(json.dumps(config)) / "model.safetensors")
    theirs = network(through_pillow(patches, BILINEAR, 0.1, 0.3))
    assert error(encode("hf-hub:lab/model", patches), theirs) < 2e-3


@pytest.mark.parametrize("arguments", [None, {"checkpoint_path": "other.pt"}])
def test_a_sparse_config_is_read_as_timm_reads_it(arguments):
    config = {"architecture": "vit_small_patch16_224", "pretrained_cfg": {"num_classes": 0}}
    supply_config(json.dumps(config | {"model_args": arguments}))
    theirs = timm.models.resolve_pretrained_cfg(*config.values())
    ours = spec_of("lab/model")
    assert (ours.mean, ours.std, ours.arguments) == (theirs.mean, theirs.std, {})


@pytest.mark.parametrize("config", ["{}", "[]", '{"architecture": "new"}', "<html>"])
def test_a_repository_that_timm_cannot_load_says_so(config):
    supply_config(config)
    with pytest.raises(TPMILError, match="lab/model describes neither a model that timm has"):
        spec_of("lab/model")


@pytest.mark.parametrize(
    ("typed", "recorded"),
    [
        ("ResNet50", "resnet50.tv_in1k"),
        ("timm/resnet50.tv_in1k", "resnet50.tv_in1k"),
        ("resnet50.a1_in1k", "resnet50.a1_in1k"),
        ("resnet18", "resnet18.a1_in1k"),
        ("uni_v2", "uni2-h"),
        ("hf-hub:MahmoodLab/uni", "uni"),
        ("Phikon-v2", "phikon_v2"),
        ("histai/hibou-L", "hibou_l"),
        ("kaiko-ai/midnight", "midnight"),
        ("1aurent/vit_small_patch8_224.lunit_dino", "1aurent/vit_small_patch8_224.lunit_dino"),
    ],
)
def test_an_encoder_has_one_name_however_it_is_typed(typed, recorded):
    assert canonical(typed) == recorded


@pytest.mark.parametrize("name", ["conch_v1", "/models/uni.bin", "../uni"])
def test_an_unknown_encoder_lists_the_choices(name):
    with pytest.raises(TPMILError, match=r"no encoder called .*virchow2.*--weights"):
        spec_of(name)
