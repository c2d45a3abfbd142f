"""The CUDA path on tensors that have a device, a type and a layout, but no numbers."""

from functools import partial
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from tpmil.features.backbone import build_backbone
from tpmil.features.catalogue import spec_of
from tpmil.features.download import fetch_weights
from tpmil.features.encoder import Encoder
from tpmil.features.recipe import DEFAULT_RECIPE

pytestmark = pytest.mark.skipif(not torch.version.cuda, reason="this torch is built without CUDA")


class Calls(TorchDispatchMode):
    """Notes each operator with its first argument and its result, and cuDNN's settings."""

    def __init__(self):
        super().__init__()
        self.seen, self.cudnn = [], set()

    def __torch_dispatch__(self, operator, types, arguments, options=None):
        result = operator(*arguments, **options or {})
        self.seen.append((operator.overloadpacket.__name__, arguments[0], result))
        if operator is torch.ops.aten.conv2d.default:
            self.cudnn.add((torch.backends.cudnn.enabled, torch.backends.cudnn.allow_tf32))
        return result


def convert(network, change):
    """Torch's own moves weights in place, which it cannot do to fake ones."""
    for layer in network.modules():
        layer._parameters.update({name: change(w) for name, w in layer.named_parameters("", False)})


@pytest.fixture
def traced(monkeypatch):
    """Encodes three patches in a precision, and gives the calls that it made."""
    spec = spec_of(DEFAULT_RECIPE.encoder)
    built = build_backbone(spec, fetch_weights(spec.repository, spec.file), 224)
    monkeypatch.setattr("tpmil.features.encoder.build_backbone", lambda *_: built)
    monkeypatch.setattr("torch.nn.Module._apply", convert)
    monkeypatch.setattr("tpmil.features.encoder.choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr("torch.cuda.get_device_name", lambda _: "GPU")
    monkeypatch.setattr("torch.Tensor.pin_memory", lambda tensor: tensor)

    def trace(precision):
        with FakeTensorMode(allow_non_fake_inputs=True):
            encoder = Encoder(precision=precision)
            # Tensors are fake only in this thread.
            encoder._gpu_thread = Mock(submit=lambda work, part: Mock(result=partial(work, part)))
            with Calls() as calls, patch("torch.cuda.is_available", lambda: True):  # For autocast.
                encoder._in_parts(np.zeros((3, 256, 256, 3), np.uint8))
        return calls

    return trace


def test_a_gpu_gets_bytes_convolves_in_half_precision_and_gives_back_only_features(traced):
    seen = traced("auto").seen
    copies = [(given, made) for name, given, made in seen if name == "to"]
    crossed = [(made.dtype, *made.shape) for given, made in copies if given.device != made.device]
    assert crossed == [(torch.uint8, 3, 256, 256, 3), (torch.float32, 3, 1024)]
    maps = [given for name, given, _ in seen if name == "conv2d"]
    assert {(each.device.type, each.dtype) for each in maps} == {("cuda", torch.float16)}
    assert all(each.is_contiguous(memory_format=torch.channels_last) for each in maps)


def test_fp32_on_a_gpu_is_not_tf32(traced):
    assert traced("fp32").cudnn == {(True, False)}
    assert torch.backends.cudnn.allow_tf32
