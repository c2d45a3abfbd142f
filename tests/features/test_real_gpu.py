"""On a real GPU. The weights are random, because such machines often have no internet."""

import gc
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.random_weights import write_random_weights
from tests.features.comparing import error
from tests.jobs.fake_jobs import GpuJob
from tpmil.errors import DeviceError
from tpmil.features.catalogue import CATALOGUE
from tpmil.features.devices import choose_device
from tpmil.features.encoder import Encoder
from tpmil.features.recipe import DEFAULT_ENCODER, DEFAULT_RECIPE
from tpmil.jobs.queue import JobQueue

pytestmark = pytest.mark.skipif(choose_device().type != "cuda", reason="there is no CUDA GPU")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_random_weights(DEFAULT_ENCODER, tmp_path_factory.mktemp("w") / "w.safetensors")


@pytest.fixture
def leave_free():
    """Has torch's allocator refuse whatever goes beyond so many more megabytes."""

    def limit(megabytes):
        gc.collect()
        torch.cuda.empty_cache()
        allowed = torch.cuda.memory_reserved() + megabytes * 2**20
        torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_batch_shrinks_until_it_fits_and_gives_the_same_features(weights, patches, leave_free):
    batch = np.concatenate([np.roll(patches, shift, 1) for shift in range(64)])
    encoder = Encoder(weights=weights)
    expected = encoder(batch)
    leave_free(200)
    assert error(encoder(batch), expected) < 2e-3
    assert 1 < encoder.batch_size < len(batch)


def test_a_gpu_without_room_for_the_encoder_says_so(weights, leave_free):
    leave_free(0)
    with pytest.raises(DeviceError, match="too little memory for resnet50"):
        Encoder(weights=weights)


@pytest.mark.parametrize(
    ("name", "precision", "limit"),
    [("uni2-h", "bf16", 0.03), ("virchow2", "fp16", 0.01), ("prov-gigapath", "fp16", 0.01)],
)
def test_foundation_models_of_two_blocks_give_the_cpus_features(
    name, precision, limit, patches, tmp_path, monkeypatch
):
    spec = CATALOGUE[name]
    monkeypatch.setitem(CATALOGUE, name, replace(spec, arguments=spec.arguments | {"depth": 2}))
    recipe = replace(DEFAULT_RECIPE, encoder=name)
    weights = write_random_weights(name, tmp_path / "w.safetensors")
    gpu = Encoder(recipe, weights=weights)
    cpu = Encoder(recipe, weights=weights, device="cpu", precision="fp32")
    assert error(gpu(patches), cpu(patches)) < limit
    assert gpu.precision == precision or torch.cuda.get_device_capability() < (8, 0)


def test_the_apps_queue_gets_over_a_cuda_error(weights, tmp_path):
    emptied = threading.Event()
    with closing(JobQueue(lambda left: left or emptied.set())) as queue:
        queue.submit([job := GpuJob(weights, tmp_path / "log")])
        assert emptied.wait(120)
        assert queue.state(job.key) is None
    assert len(set(job.log.read_text().split())) == 2
