import os
import pickle

import pytest
import torch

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
