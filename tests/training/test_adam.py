import copy
import subprocess
import sys

import torch

from tpmil.training.adam import Adam
from tpmil.training.methods import WEIGHT_DECAY


def backward(layers, step):
    """The second layer has a gradient only every other step, as CLAM's classifiers may."""
    layers[: 1 + step % 2](torch.full((3,), step + 1.0)).square().sum().backward()


def test_the_steps_are_exactly_torchs_own():
    ours = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3))
    theirs = copy.deepcopy(ours)
    first, *others = ours.parameters()
    optimiser = Adam([(others, 0.01), ([first], 0.1)])
    first, *others = theirs.parameters()
    groups = [{"params": others}, {"params": [first], "lr": 0.1}]
    expected = torch.optim.Adam(groups, 0.01, weight_decay=WEIGHT_DECAY, fused=True)
    for step in range(6):
        backward(ours, step)
        optimiser.step()
        expected.zero_grad()
        backward(theirs, step)
        expected.step()
    assert all(map(torch.equal, ours.parameters(), theirs.parameters()))


def test_a_step_does_not_import_torchs_compiler():
    script = (
        "import sys, torch; from tpmil.training.loop import Adam; "
        "weight = torch.ones(2, requires_grad=True); weight.sum().backward(); "
        "Adam([([weight], 0.1)]).step(); sys.exit('torch._dynamo' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
