from dataclasses import replace

import pytest
import torch
from safetensors.torch import save

from tpmil.errors import TPMILError
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.model import checkpoint
from tpmil.model.calibration import Calibration
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.model.model import Description, Model, Reference
from tpmil.model.network import Network


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.safetensors"


@pytest.fixture
def model():
    network = Network(6, 3, 3, 5, 4).eval()
    network.mean.normal_()
    recipe = replace(DEFAULT_RECIPE, mean=(0.1, 0.2, 0.3))
    reference = Reference(torch.randn(6, 7).T, network.std, 1.5)
    about = Description("Lungs, µ.", 10, 9, 0.9, 0.8, sensitivities=(0.5, None, 1))
    model = Model(network, ("A", "normal", "007"), "tpmil", recipe, "normal", reference, about)
    calibration = Calibration((1, 2, 3), (0.1, 0, -0.1), (0.2, None, 0.3), (30, 9, 40), 70)
    return replace(model, calibration=calibration)


def test_a_checkpoint_gives_back_the_whole_model(model, path):
    write_checkpoint(model, path)
    read, features = read_checkpoint(path), torch.randn(9, 6)
    assert replace(read, network=model.network, reference=model.reference, name="", key="") == model
    assert read.prototypes == ("A", "007", "negative")
    assert torch.equal(read.network(features).logits, model.network(features).logits)
    assert torch.equal(read.network.prototypes, model.network.prototypes)
    assert torch.equal(read.reference.features, model.reference.features)
    assert read.reference.limit == 1.5


@pytest.mark.parametrize(
    "spoil",
    [lambda data: b"", lambda data: data[:-9], lambda data: save({"weight": torch.ones(1)})],
    ids=["empty", "cut short", "another program's"],
)
def test_another_file_is_not_a_checkpoint(model, path, spoil):
    write_checkpoint(model, path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(TPMILError, match=r"m\.safetensors is not a TPMIL model"):
        read_checkpoint(path)


@pytest.mark.parametrize("change", [{"classes": "AB"}, {"normal_class": None}, {"method": "new"}])
def test_a_header_that_does_not_fit_the_weights_is_refused(model, path, change):
    write_checkpoint(replace(model, **change), path)
    with pytest.raises(TPMILError, match="not a TPMIL model"):
        read_checkpoint(path)


@pytest.mark.parametrize(
    "change",
    [
        {"slopes": (1, 2)},
        {"offsets": (0, float("nan"), 0)},
        {"thresholds": ("high", 0, 0)},
        {"patients": -2},
        vars(Calibration((1, 1), (0, 0), (None, None), (5, 5), 10)),
    ],
)
def test_a_calibration_that_cannot_be_used_is_refused(model, path, change):
    vars(model.calibration).update(change)
    write_checkpoint(model, path)
    with pytest.raises(TPMILError, match="not a TPMIL model"):
        read_checkpoint(path)


@pytest.mark.parametrize("part", ["network", "reference"])
def test_weights_that_are_not_numbers_are_refused(model, path, part):
    (model.network.mean if part == "network" else model.reference.features)[0] = torch.nan
    write_checkpoint(model, path)
    with pytest.raises(TPMILError, match="NaN"):
        read_checkpoint(path)


def test_a_newer_format_asks_for_an_upgrade(model, path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(checkpoint, "FORMAT_VERSION", 99)
        write_checkpoint(model, path)
    with pytest.raises(TPMILError, match="newer TPMIL"):
        read_checkpoint(path)
