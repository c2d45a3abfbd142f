"""A ViT's shortened last block, and its int8 form."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from torch import nn

from tests.features.comparing import error
from tpmil.demo.cohort import draw_slide
from tpmil.features.devices import is_x86
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import Extraction
from tpmil.features.int8_calibration import SAMPLE, fit_int8
from tpmil.features.quantised_linear import ObservedLinear, QuantisedLinear
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.features.transformers_format import SWIGLU
from tpmil.features.vit import is_plain_vit, keep_only_class_token
from tpmil.slides.slide import open_slide

DINOV2 = replace(DEFAULT_RECIPE, encoder="facebook/dinov2-small", input_size=70)
needs_x86 = pytest.mark.skipif(not is_x86(), reason="int8 needs an x86 CPU")


def small_vit(**arguments):
    return timm.create_model("test_vit", img_size=64, depth=2, num_classes=0, **arguments).eval()


def quantised(layer, tokens, exact=1):
    (seen := ObservedLinear(layer.requires_grad_(False)))(tokens)
    return QuantisedLinear(seen, exact)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"reg_tokens": 4, "init_values": 0.5, **SWIGLU},
        {"fc_norm": True},
        {"global_pool": "avg"},
    ],
)
def test_leaving_out_the_last_blocks_other_tokens_changes_no_feature(arguments):
    whole, pixels = small_vit(**{"init_values": 1} | arguments), torch.randn(3, 3, 64, 64)
    short = deepcopy(whole)
    assert is_plain_vit(short)
    keep_only_class_token(short)
    assert error(short(pixels), whole(pixels)) < 1e-5
    assert short.forward_features(pixels).shape[1] == (17 if "global_pool" in arguments else 1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"qk_norm": True},
        {"scale_attn_norm": True},
        {"block_fn": timm.models.vision_transformer.ResPostBlock},
        {"class_token": False, "global_pool": "avg"},
    ],
)
def test_a_vit_of_another_build_is_left_as_it_is(arguments):
    assert not is_plain_vit(small_vit(**arguments))


@needs_x86
def test_tokens_of_any_size_keep_their_digits_and_the_first_are_exact():
    torch.manual_seed(0)
    layer = nn.Linear(64, 48, bias=False)
    tokens = torch.randn(2, 10, 64) * torch.logspace(-2, 2, 10)[:, None]
    tokens = torch.cat([tokens, -tokens, torch.zeros(1, 10, 64)])
    ours, theirs = quantised(layer, tokens, exact=2)(tokens), layer(tokens)
    assert error(ours[:4, :2].flatten(0, 1), theirs[:4, :2].flatten(0, 1)) < 1e-5
    assert 1e-3 < error(ours[:4, 2:].flatten(0, 1), theirs[:4, 2:].flatten(0, 1)) < 0.03
    assert ours[4].abs().max() < 1e-5


@needs_x86
def test_the_largest_weights_and_inputs_together_do_not_overflow():
    """On a CPU without VNNI, plain 8-bit weights would lose half of each sum here."""
    layer, tokens = nn.Linear(64, 16), torch.ones(2, 9, 64)
    nn.init.ones_(layer.weight)
    tokens[..., 0] = -1
    tokens[1] *= -1
    assert error(quantised(layer, tokens)(tokens)[0], layer(tokens)[0]) < 0.01


@needs_x86
def test_a_slide_in_int8_is_near_its_default_features_which_stay_as_they_were(tmp_path, patches):
    draw_slide(tmp_path / "a.tiff", "Squamous", 5, size=(3584, 2560))
    encoder = Encoder(DINOV2, device="cpu", precision="int8")
    before = encoder(patches)
    with open_slide(tmp_path / "a.tiff") as slide:
        fast = Extraction(slide, encoder).run()
        full = Extraction(slide, Encoder(DINOV2, device="cpu")).run()
    assert (fast.precision, len(fast) > 1.5 * SAMPLE) == ("int8", True)
    errors = (fast.features - full.features).norm(dim=1) / full.features.norm(dim=1)
    assert 0.005 < errors.topk(len(fast) - SAMPLE).values.mean() < 0.05
    assert torch.equal(encoder(patches), before)


@needs_x86
def test_int8_works_beside_bf16(patches, monkeypatch):
    monkeypatch.setattr("tpmil.features.encoder.fastest_dtype", lambda *_: torch.bfloat16)
    monkeypatch.setattr("tpmil.features.int8_calibration.TOLERANCE", 0.1)
    encoder = Encoder(replace(DINOV2, input_size=42), device="cpu", precision="int8")
    sample = np.concatenate([np.roll(patches, 40 * step, 1) for step in range(6)])
    with ThreadPoolExecutor(1) as pool:
        features, network = fit_int8(encoder, sample, pool)
    assert encoder.precision == "bf16"
    assert 0 < error(network(sample[-4:]), features[-4:]) < 0.1
