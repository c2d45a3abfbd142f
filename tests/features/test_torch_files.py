import os
import pickle

import pytest
import timm
import torch

from tpmil.features.backbone import build_backbone
from tpmil.features.catalogue import spec_of
from tpmil.features.files import read_bag
from tpmil.features.torch_files import load_saved


@pytest.fixture
def legacy(tmp_path):
    def save(content):
        torch.save(content, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
        return tmp_path / "old.pt"

    return save


def test_a_file_from_before_pytorch_1_6_is_read_whole(legacy):
    table = torch.randn(5, 4)
    saved = torch.nn.BatchNorm1d(3).state_dict()
    saved["more"] = {"whole": table, "view": table[1:, 1:].T, "half": table.half()}
    torch.testing.assert_close(load_saved(legacy(saved)), saved, rtol=0, atol=0)


def test_features_and_encoder_weights_may_be_such_files(legacy, tmp_path):
    features = torch.randn(5, 8)
    assert torch.equal(read_bag(legacy(features)).features, features)
    weights = timm.create_model("resnet18").state_dict()
    torch.save(weights, tmp_path / "new.pt")
    old = legacy({"state_dict": {f"module.{name}": value for name, value in weights.items()}})
    spec = spec_of("resnet18.a1_in1k")
    assert build_backbone(spec, old, 64)[1] == build_backbone(spec, tmp_path / "new.pt", 64)[1]


def test_code_in_such_a_file_is_refused_and_not_run(legacy, tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir is not a tensor"):
        load_saved(legacy({"weight": torch.ones(1), "extra": Code()}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kept", [20, 200, -4])
def test_one_that_is_cut_short_is_refused(legacy, kept):
    path = legacy({"weight": torch.ones(9)})
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(pickle.UnpicklingError, match="damaged"):
        load_saved(path)
