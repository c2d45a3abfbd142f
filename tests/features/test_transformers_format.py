"""Models that transformers saved give what transformers gives."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import transformers
from torchvision import transforms

from tests.drawing import draw, write_slide
from tests.features.comparing import BICUBIC, BILINEAR, IMAGENET, error, through_pillow
from tests.models import write_model
from tests.tasks import task_for
from tpmil.errors import TPMILError
from tpmil.features.catalogue import spec_of
from tpmil.features.download import supplied_path
from tpmil.features.encoder import Encoder
from tpmil.features.files import read_bag
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.pipeline.slide.encoding import EncoderOptions

HALVES = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
SMALL = {"hidden_size": 44, "num_hidden_layers": 2, "num_attention_heads": 2}
SWIGLU = {"use_swiglu_ffn": True}
VIT = "ViTModel", {"intermediate_size": 61}
REGISTERS = "Dinov2WithRegistersModel", {"patch_size": 14, **SWIGLU}


def make(kind, settings):
    """As transformers starts a network, all norms are alike, and swapping two would not show."""
    torch.manual_seed(0)
    model_class = getattr(transformers, kind)
    network = model_class(model_class.config_class(**SMALL | settings)).eval()
    for weight in network.requires_grad_(False).parameters():
        weight.add_(0.1 * torch.randn_like(weight))
    return network


def save(network, repository="lab/model", **changes):
    folder = supplied_path(repository, "")
    network.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


def encoder(name, side=224, **options):
    recipe = replace(DEFAULT_RECIPE, encoder=name, input_size=side)
    return Encoder(recipe, device="cpu", precision="fp32", **options)


def tokens(network, pixels):
    options = {"interpolate_pos_encoding": True} if network.config.model_type == "vit" else {}
    return network.base_model(pixels, **options).last_hidden_state


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "google/vit-base-patch16-224"])
def test_real_weights_give_transformers_own_output(name, patches):
    patches = patches[:, :224, :224].copy()
    processor = transformers.AutoImageProcessor.from_pretrained(name, do_resize=False)
    pixels = processor(list(patches), return_tensors="pt").pixel_values
    theirs = tokens(transformers.AutoModel.from_pretrained(name), pixels)[:, 0]
    assert error(encoder(name)(patches), theirs) < 1e-4


@pytest.mark.parametrize("side", [70, 224, 256])
@pytest.mark.parametrize(
    "variant",
    [
        VIT,
        ("ViTForImageClassification", {"qkv_bias": False, "hidden_act": "gelu_new"}),
        ("ViTForMaskedImageModeling", {"layer_norm_eps": 0.1, "hidden_act": "quick_gelu"}),
        ("Dinov2Model", {"image_size": 518, "mlp_ratio": 3}),
        ("Dinov2ForImageClassification", SWIGLU),
        ("Dinov2WithRegistersForImageClassification", {"num_register_tokens": 2}),
        REGISTERS,
    ],
    ids=lambda variant: variant[0],
)
def test_each_variant_gives_transformers_own_output_at_any_size(variant, side, patches):
    network, patches = make(*variant), patches[:, :side, :side].copy()
    transformers.ViTImageProcessor().save_pretrained(save(network))
    theirs = tokens(network, through_pillow(patches, transforms.Resize(side), *HALVES))[:, 0]
    assert error(encoder("lab/model", side)(patches), theirs) < 1e-5


@pytest.mark.parametrize("variant", [VIT, REGISTERS], ids=["vit", "dinov2"])
def test_a_pickled_state_dict_in_half_precision_is_read(variant, patches):
    network = make(*variant).half()
    transformers.ViTImageProcessor().save_pretrained(folder := save(network))
    expected = encoder("lab/model")(patches)
    (folder / "model.safetensors").unlink()
    torch.save(network.state_dict(), folder / "pytorch_model.bin")  # Under today's names.
    assert torch.equal(encoder("lab/model")(patches), expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6], "resample": 3},
        {"do_normalize": False},
        {"do_rescale": False, "image_mean": 120, "image_std": 60},
        {"rescale_factor": 1 / 127.5},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_patches_are_prepared_as_the_models_processor_says(settings, patches):
    network, processor = make(*VIT), transformers.ViTImageProcessor(**settings)
    processor.save_pretrained(save(network))
    pixels = processor(list(patches), return_tensors="pt").pixel_values
    assert error(encoder("lab/model")(patches), tokens(network, pixels)[:, 0]) < 1e-3


@pytest.mark.parametrize(
    ("name", "repository", "variant", "resize", "colours"),
    [
        ("phikon", "owkin/phikon", VIT, BILINEAR, IMAGENET),
        ("phikon-v2", "owkin/phikon-v2", ("Dinov2Model", {"patch_size": 16}), BILINEAR, IMAGENET),
        ("hibou-b", "histai/hibou-b", REGISTERS, BICUBIC, HIBOU),
        ("hibou_l", "histai/hibou-L", REGISTERS, BICUBIC, HIBOU),
        ("midnight12k", "kaiko-ai/midnight", ("Dinov2Model", SWIGLU), BILINEAR, HALVES),
        ("midnight", "kaiko-ai/midnight", ("Dinov2Model", SWIGLU), BILINEAR, HALVES),
    ],
)
def test_each_named_model_is_fed_and_pooled_as_published(
    name, repository, variant, resize, colours, patches
):
    """The real weights are out of reach, so this is a small network of the same make."""
    # Hibou is older than transformers' registers, and brings code of its own for them.
    own_code = {"model_type": "dinov2", "auto_map": {"AutoModel": "modeling_dinov2.Model"}}
    save(network := make(*variant), repository, **own_code if "hibou" in name else {})
    theirs = tokens(network, through_pillow(patches, resize, *colours))
    pooled = [theirs[:, 0], theirs[:, 1:].mean(1)][: 1 + (name == "midnight")]
    assert error(encoder(name)(patches), torch.cat(pooled, 1)) < 2e-3


def test_extract_takes_a_models_folder_and_never_imports_transformers(tmp_path):
    folder, slide = tmp_path / "saved", write_slide(tmp_path / "a.tiff", draw((512, 512)))
    make(*REGISTERS).save_pretrained(folder)
    transformers.ViTImageProcessor().save_pretrained(folder)
    script = (
        "import sys; sys.modules['transformers'] = None; from tpmil.cli.main import main; main()"
    )
    options = "--encoder", "lab/mine", "--weights", folder, "--out", tmp_path / "out"
    subprocess.run([sys.executable, "-c", script, "extract", slide, *options], check=True)
    bag = read_bag(tmp_path / "out/a.h5")
    assert (bag.recipe.encoder, bag.recipe.mean) == ("lab/mine", HALVES[0])
    assert bag.features.shape[1] == SMALL["hidden_size"]


def test_predict_takes_a_models_folder_and_notices_when_it_changes(tmp_path, tpmil):
    folder, slide = tmp_path / "saved", write_slide(tmp_path / "a.tiff", draw((512, 512)))
    make("ViTModel", VIT[1] | {"hidden_size": 1024, "num_hidden_layers": 1}).save_pretrained(folder)
    write_model(path := tmp_path / "m.safetensors", 0)
    recipe = replace(DEFAULT_RECIPE, encoder="phikon")
    write_checkpoint(replace(read_checkpoint(path), recipe=recipe), path)
    options = "--model", path, "--weights", folder, "--out", tmp_path / "out"
    assert tpmil("predict", slide, *options).status == 0
    task = replace(task_for(slide), options=EncoderOptions(weights=folder))
    before = task.identity()
    (folder / "config.json").write_text("{}")
    assert task.identity() != before


def test_a_folder_that_lacks_a_file_names_it(tmp_path):
    with pytest.raises(TPMILError, match=r"folder .* has no config\.json"):
        encoder("phikon", weights=tmp_path)
    make(*VIT).config.save_pretrained(tmp_path)
    with pytest.raises(TPMILError, match=r"has no model\.safetensors or pytorch_model\.bin"):
        encoder("phikon", weights=tmp_path)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"model_type": "clip"}, "is a “clip” model, .* only ViT and DINOv2 can encode"),
        ({"auto_map": {"AutoModel": "mine.Model"}}, "needs code of its own, which TPMIL never"),
        ({"hidden_act": "new"}, "describes neither"),
        ({"hidden_size": 0}, "describes neither"),
        ({}, r"does not say how its pixels are normalised\. Save a preprocessor_config\.json"),
    ],
)
def test_a_model_that_cannot_be_followed_is_refused_with_the_reason(changes, said):
    with pytest.raises(TPMILError, match=f"lab/model {said}"):
        spec_of("lab/model", folder=save(make(*VIT), **changes))


@pytest.mark.parametrize("changes", [{"num_hidden_layers": 1}, {"num_register_tokens": 0}])
def test_weights_that_the_config_has_no_place_for_are_not_dropped(changes):
    save(make(*REGISTERS), "histai/hibou-b", **changes)
    with pytest.raises(TPMILError, match="does not hold the weights of histai/hibou-b"):
        encoder("hibou_b")


def test_code_in_the_weights_is_refused_and_not_run(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (network := make(*VIT)).config.save_pretrained(tmp_path)
    torch.save(network.state_dict() | {"pooler.code": Code()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(TPMILError, match="does not hold the weights"):
        encoder("phikon", weights=tmp_path)
    assert not (tmp_path / "ran").exists()
