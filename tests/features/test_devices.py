import pytest

from tpmil.errors import TPMILError
from tpmil.features.devices import choose_device


def test_a_gpu_whose_driver_torch_cannot_use_is_not_chosen(monkeypatch):
    monkeypatch.setattr("torch.mps.device_count", lambda: 0)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert choose_device().type == "cuda"
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert choose_device().type == "cpu"
    with pytest.raises(TPMILError, match="no device “cuda”"):
        choose_device("cuda")
