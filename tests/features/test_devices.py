import pytest
import torch

from tpmil.errors import TPMILError
from tpmil.features import devices
from tpmil.features.catalogue import CATALOGUE
from tpmil.features.devices import choose_device, fastest_dtype

V100, T4, L4, H100 = (7, 0), (7, 5), (8, 9), (9, 0)


@pytest.fixture
def machine(monkeypatch):
    """Gives this machine GPUs of these compute capabilities, and a torch with these kernels."""

    def fit(*gpus, kernels="sm_75 sm_80 sm_86 sm_90a sm_100 compute_120", driver=True):
        monkeypatch.setattr("torch.mps.device_count", lambda: 0)
        monkeypatch.setattr("torch.cuda.device_count", lambda: len(gpus))
        monkeypatch.setattr("torch.cuda.is_available", lambda: driver)
        monkeypatch.setattr("torch.cuda.get_arch_list", kernels.split)
        monkeypatch.setattr("torch.cuda.get_device_name", lambda _: "Tesla")
        monkeypatch.setattr(
            "torch.cuda.get_device_capability", lambda at: gpus[getattr(at, "index", at)]
        )
        devices._warn_once.cache_clear()

    return fit


@pytest.mark.parametrize(
    ("gpu", "driver", "advice"),
    [
        (H100, False, "driver is too old. Update it"),
        (V100, True, "no kernels for the Tesla (compute capability 7.0). Install a build"),
        ((11, 0), True, "no kernels for the Tesla (compute capability 11.0). Install a build"),
    ],
)
def test_a_gpu_that_torch_cannot_use_gives_the_cpu_with_the_reason_and_the_remedy(
    machine, caplog, gpu, driver, advice
):
    machine(gpu, driver=driver)
    assert choose_device().type == choose_device().type == "cpu"
    assert caplog.text.count(advice) == 1
    with pytest.raises(TPMILError) as raised:
        choose_device("cuda")
    assert advice in raised.value.message


@pytest.mark.parametrize("gpu", [T4, L4, H100, (10, 3), (13, 0)])
def test_kernels_serve_their_generation_and_ptx_every_later_one(machine, caplog, gpu):
    machine(V100, gpu)
    assert choose_device() == choose_device("cuda:1") == torch.device("cuda:1")
    assert not caplog.text


def test_amds_build_is_not_judged_by_nvidias_names(machine):
    machine((9, 4), kernels="gfx90a gfx942")
    assert choose_device().type == "cuda"


@pytest.mark.parametrize(
    ("encoder", "gpu", "dtype"),
    [
        ("uni", H100, torch.float16),
        ("uni", T4, torch.float16),
        ("uni2-h", H100, torch.bfloat16),
        ("uni2-h", T4, torch.float32),
    ],
)
def test_each_encoder_has_its_own_precision(machine, encoder, gpu, dtype):
    machine(gpu)
    assert fastest_dtype(choose_device(), CATALOGUE[encoder].gpu_dtype) == dtype
