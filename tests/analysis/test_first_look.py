"""When a sample may give an answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tpmil.analysis.first_look import gives_first_looks, judge_sample, means_no_tumour
from tpmil.analysis.scoring import analyse_bag
from tpmil.features.bag import Bag
from tpmil.features.recipe import Recipe
from tpmil.model.calibration import Calibration
from tpmil.model.model import Model
from tpmil.model.network import Network


def model_of(classes=("A", "B"), **more):
    """A patch's features are its votes for A and B, and how much it is other tissue."""
    network = Network(3, len(classes), prototypes=3, hidden=3).eval().requires_grad_(False)
    for weight in network.parameters():
        weight.zero_()
    network.projector.weight[:] = network.prototypes[:] = torch.eye(3)
    network.classifier.weight[:] = 20 * torch.eye(3)[: len(classes)]
    return Model(network, classes, "tpmil", Recipe(), **more)


def look_at(a, b, model=None, lean=0, **changes):
    """500 patches, of which `a` and `b` are tumour. Other tissue can `lean` towards A."""
    kinds = np.array([[1, 0, 0], [0, 1, 0], [lean, 0, 1]], np.float32)
    features = torch.from_numpy(kinds.repeat([a, b, 500 - a - b], 0))
    model = model or model_of()
    sample = analyse_bag(Bag("s", features, sampled_from=20_000), model)
    return judge_sample(replace(sample, **changes), model)


def test_a_clear_sample_answers_and_one_that_is_a_close_call_does_not():
    clear, close = look_at(10, 100), look_at(52, 48)
    assert (clear.answer, clear.patches, clear.total) == ("B", 500, 20_000)
    assert close.answer is None and 0.5 < close.agreement < 0.8
    assert close.certainty < look_at(60, 40).certainty < clear.certainty


def test_a_sample_without_tumour_gives_no_answer_however_settled_it_is():
    look = look_at(0, 0, lean=0.2)
    assert (look.answer, look.agreement) == (None, 1)
    assert [look_at(n, 0, lean=0.2).answer for n in (19, 20)] == [None, "A"]


def test_a_first_look_never_says_normal():
    model = model_of(("A", "B", "Clear"), normal_class="Clear")
    assert (look_at(50, 0, model).answer, look_at(400, 0, model).answer) == (None, "A")
    assert look_at(400, 0, model_of(("Benign", "B"))).answer is None


def test_a_class_without_tumour_is_known_by_its_name():
    without = "Non-neoplastic", "no_cancer", "Tumour-free", "Negative for malignancy", "NEG"
    tumours = "Abnormal", "Triple negative", "Non-small cell carcinoma", "Adenocarcinoma"
    assert [n for n in (*without, *tumours) if means_no_tumour(n, model_of())] == [*without]


def test_an_unfamiliar_slide_gets_no_answer():
    assert look_at(100, 0, unfamiliar=True).answer is None


def test_it_is_the_calibrated_answer_that_must_be_settled():
    calibration = Calibration((1, 1), (0, 4), (None, None), (30, 30), 60)
    assert look_at(100, 0).answer == "A"
    assert look_at(100, 0, model_of(calibration=calibration)).agreement == pytest.approx(0.5, 0.2)


def test_a_model_without_prototypes_cannot_tell_that_a_sample_holds_tumour():
    model = model_of()
    assert gives_first_looks(model)
    assert not gives_first_looks(replace(model, network=Network(3, 2, prototypes=0)))
