import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from torch.nn.functional import max_pool2d

from tests.features.comparing import error
from tpmil.analysis.scoring import FAST, analyse_bag
from tpmil.demo.cohort import draw_slide
from tpmil.errors import DeviceError, TPMILError
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import Extraction
from tpmil.features.fused import max_pool
from tpmil.features.int8_calibration import SAMPLE, fit_int8
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.files import demo_model_path
from tpmil.model.checkpoint import read_checkpoint
from tpmil.slides.slide import open_slide

SMALL = replace(DEFAULT_RECIPE, input_size=64)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "a.tiff"
    draw_slide(path, "Squamous", 5, size=(3584, 2560))
    with open_slide(path) as slide:
        yield slide


def quantising(recipe):
    encoder = Encoder(recipe, device="cpu", precision="int8")
    if not encoder.may_quantise:
        pytest.skip("int8 needs an x86 CPU")
    return encoder


@pytest.mark.parametrize("side", [7, 8])
def test_our_pooling_is_torchs(side):
    maps = torch.randn(2, 3, side, side + 3).contiguous(memory_format=torch.channels_last)
    assert torch.equal(max_pool(maps), max_pool2d(maps, 3, 2, 1))


def test_int8_is_recorded_and_gives_nearly_the_same_answer(slide, encoder):
    model = read_checkpoint(demo_model_path())
    fast, full = (
        Extraction(slide, quantising(DEFAULT_RECIPE)).run(),
        Extraction(slide, encoder).run(),
    )
    assert (fast.precision, len(fast) > 1.5 * SAMPLE) == ("int8", True)
    errors = (fast.features - full.features).norm(dim=1) / full.features.norm(dim=1)
    assert 0.01 < errors.topk(len(fast) - SAMPLE).values.mean() < 0.05
    fast, full = analyse_bag(fast, model), analyse_bag(full, model)
    assert (fast.notes, full.notes) == ((FAST,), ())
    assert fast.probabilities == pytest.approx(full.probabilities, abs=0.02)
    assert (fast.distances.argmin(1) == full.distances.argmin(1)).mean() > 0.96


def test_int8_holds_on_a_cpu_without_vnni_or_bf16(slide):
    quantising(SMALL)
    # oneDNN picks its instructions once in a process. With 8-bit weights, these are off by 37%.
    script = f"""
import tpmil.features.encoder as e, tpmil.features.extraction as x, tpmil, torch
torch.cpu.get_capabilities = dict
encoder = e.Encoder(device="cpu", precision="int8")
bag = x.Extraction(tpmil.open_slide({str(slide.path)!r}), encoder).run()
print(encoder.precision, bag.precision)
"""
    variables = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    said = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert said.split() == ["fp32", "int8"]


def test_int8_steps_back_where_it_is_off_on_patches_that_it_was_not_fitted_to(patches):
    encoder = quantising(SMALL)
    glass = np.random.default_rng(0).integers(235, 240, (SAMPLE, 256, 256, 3), np.uint8)
    glass[-8:] = patches[0]
    with ThreadPoolExecutor(1) as pool:
        features, twin = fit_int8(encoder, glass, pool)
    assert twin is None
    assert error(features, encoder(glass)) < 0.01


def test_a_slide_on_which_int8_steps_back_gets_the_default_features(slide, monkeypatch):
    monkeypatch.setattr("tpmil.features.int8_calibration.TOLERANCE", 0.001)
    stepped, full = (
        Extraction(slide, quantising(SMALL)).run(),
        Extraction(slide, Encoder(SMALL, device="cpu")).run(),
    )
    assert stepped.precision == full.precision != "int8"
    assert error(stepped.features, full.features) < 0.005


def test_an_encoder_without_an_integer_twin_keeps_its_precision(slide, tmp_path):
    recipe = replace(SMALL, encoder="test_convnext.r160_in1k")
    torch.save(timm.create_model(recipe.encoder).state_dict(), tmp_path / "w.pt")
    encoder = Encoder(recipe, precision="int8", weights=tmp_path / "w.pt")
    assert Extraction(slide, encoder).run().precision == encoder.precision != "int8"


@pytest.mark.parametrize(
    "shortage",
    [
        torch.OutOfMemoryError(),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_batch_shrinks_until_the_gpu_has_room(patches, shortage):
    encoder, patches = Encoder(SMALL, device="cpu", precision="fp32"), patches.repeat(3, 0)
    expected, pooled, capacity = encoder(patches), encoder._pooled, 2

    def cramped(pixels):
        if len(pixels) > capacity:
            raise shortage
        return pooled(pixels)

    encoder.steps, encoder.batch_size, encoder._pooled = [], 16, cramped
    encoder._gpu_thread = ThreadPoolExecutor(1)
    assert error(encoder(patches), expected) < 1e-4
    assert encoder.batch_size == 2
    capacity = 0
    with pytest.raises(DeviceError, match="too little memory for resnet50"):
        encoder(patches)
    shortage = RuntimeError("an illegal memory access\nFor debugging consider passing")
    with pytest.raises(DeviceError, match=r"failed \(an illegal memory access\)\. Try again"):
        encoder(patches)


def test_one_thread_feeds_a_gpu_however_many_slides_and_readers_there_are(slide, monkeypatch):
    encoder, feeders = Encoder(SMALL, device="cpu", precision="fp32"), set()
    expected, pooled = Extraction(slide, encoder).run(), encoder._pooled

    def noted(pixels):
        feeders.add(threading.current_thread())
        return pooled(pixels)

    encoder.steps, encoder._gpu_thread, encoder._pooled = [], ThreadPoolExecutor(1), noted
    monkeypatch.setattr("tpmil.features.extraction.core_count", lambda: 4)
    for _ in range(2):
        assert error(Extraction(slide, encoder).run().features, expected.features) < 1e-4
    assert len(feeders) == 1


def test_a_gpu_resizes_floats_to_what_a_cpu_gets_in_bytes(encoder, patches):
    pixels = torch.from_numpy(patches).permute(0, 3, 1, 2)
    assert (encoder._resized(pixels.float()) - encoder._resized(pixels)).abs().max() <= 1


def test_an_unknown_precision_is_named():
    with pytest.raises(TPMILError, match="“fp8” is not one of"):
        Encoder(precision="fp8")
