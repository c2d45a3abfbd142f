import os

import h5py
import pytest
import torch

from tpmil.analysis.scoring import analyse_bag
from tpmil.errors import TPMILError
from tpmil.features.encoder import Encoder
from tpmil.features.files import read_bag
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.model.checkpoint import read_checkpoint
from tpmil.model.clam import import_clam


def clam_weights(width=1024, block="attention_net.3", classifier="classifiers"):
    shapes = {
        "attention_net.0": (8, width),
        f"{block}.attention_a.0": (4, 8),
        f"{block}.attention_b.0": (4, 8),
        f"{block}.attention_c": (1, 4),
        classifier: (2, 8),
        "instance_classifiers.0": (2, 8),
    }
    weights = {f"{name}.weight": torch.randn(shape) for name, shape in shapes.items()}
    return weights | {f"{name}.bias": torch.randn(shape[0]) for name, shape in shapes.items()}


@pytest.fixture
def imported(tmp_path):
    def load(saved, classes=("A", "B")):
        torch.save(saved, tmp_path / "clam.pt")
        return import_clam(tmp_path / "clam.pt", classes, DEFAULT_RECIPE)

    return load


@pytest.mark.parametrize(
    ("slide", "answer", "probability"),
    [("C3L-03262-22", "LUAD", 0.9962), ("C3L-01663-21", "LSCC", 0.7116)],
)
def test_clams_checkpoint_gives_clams_answers(real_data, slide, answer, probability):
    folder = real_data / "clam_cptac"
    model = import_clam(folder / "s_0_checkpoint.pt", ("LUAD", "LSCC"), DEFAULT_RECIPE)
    analysis = analyse_bag(read_bag(folder / f"features/{slide}.h5"), model)
    assert (analysis.prediction, analysis.prototypes, analysis.grid.size) == (answer, (), 256)
    assert analysis.probabilities.max() == pytest.approx(probability, abs=5e-5)
    with h5py.File(folder / f"attention/{slide}_blockmap.h5") as file:
        assert analysis.scores == pytest.approx(file["attention_scores"][:, 0], abs=1e-5, rel=1e-5)


@pytest.mark.parametrize("block", ["attention_net.2", "attention_net.module.3"])
def test_the_attention_block_is_found_wherever_clam_puts_it(imported, block):
    saved = clam_weights(block=block)
    gate = imported(saved).network.attention_u.weight
    assert torch.equal(gate, saved[f"{block}.attention_b.0.weight"])


def test_a_multi_branch_checkpoint_is_refused_by_name(imported):
    with pytest.raises(TPMILError, match="multi-branch"):
        imported(clam_weights(classifier="classifiers.0"))


def test_a_pickle_with_code_is_refused_in_any_role_and_not_run(imported, tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(TPMILError, match="holds code"):
        imported(clam_weights() | {"extra": Code()})
    with pytest.raises(TPMILError, match="not a feature file"):
        read_bag(tmp_path / "clam.pt")
    with pytest.raises(TPMILError, match="not a TPMIL model"):
        read_checkpoint(tmp_path / "clam.pt")
    with pytest.raises(TPMILError, match="does not hold the weights"):
        Encoder(weights=tmp_path / "clam.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "saved",
    [torch.ones(3, 3), {"fc.weight": torch.ones(1)}, clam_weights() | {"classifiers.bias": 1}],
)
def test_other_pickles_are_not_clams(imported, saved):
    with pytest.raises(TPMILError, match=r"clam\.pt is not a checkpoint of CLAM"):
        imported(saved)


@pytest.mark.parametrize("classes", [("A",), ("A", "A"), ("A", ""), ("A", "B", "C")])
def test_each_class_needs_a_name_of_its_own(imported, classes):
    with pytest.raises(TPMILError, match="needs 2 different names"):
        imported(clam_weights(), classes)


def test_features_of_another_width_are_not_taken_for_resnets(imported):
    assert imported(clam_weights()).recipe == DEFAULT_RECIPE
    assert "encoder" in imported(clam_weights(width=512)).recipe.gaps
