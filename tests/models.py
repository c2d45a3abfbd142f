"""Feature files, models and runs whose answers are known beforehand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from tests.drawing import PINK, PURPLE, draw, write_slide
from tpmil.features.encoder import Encoder
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.files import demo_model_path
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
from tpmil.model.model import Model
from tpmil.model.network import Network
from tpmil.tables import write_table


def write_features(path, patches=200, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(torch.rand(patches, 1024, generator=torch.Generator().manual_seed(seed)), path)
    return path


def write_model(path, favourite):
    """The demo model, with a classifier that always names class number `favourite`."""
    model = replace(read_checkpoint(demo_model_path()), reference=None, calibration=None)
    model.network.classifier.weight.data = torch.zeros_like(model.network.classifier.weight)
    model.network.classifier.weight[favourite] = 1
    write_checkpoint(model, path)
    return path


def write_quick_model(path):
    """The demo model on patches of 128 px that are shrunk to 32, which are quick to encode."""
    model = read_checkpoint(demo_model_path())
    recipe = replace(model.recipe, patch_size=128, input_size=32)
    write_checkpoint(replace(model, recipe=recipe), path)
    return path


def write_colour_model(path):
    """Pink is Tumour and purple is Normal, in patches of 32 px, which are quick to encode."""
    encoder = Encoder(replace(DEFAULT_RECIPE, patch_size=32, input_size=32))
    strips = (draw((32, 640), blobs=[(0.5, 0.5, 20, colour)]) for colour in (PURPLE, PINK))
    purple, pink = (encoder(np.stack(np.split(strip, 20))).mean(0) for strip in strips)
    network = Network(len(pink), classes=2, prototypes=2, hidden=2).requires_grad_(False)
    for weight in network.parameters():
        weight.zero_()
    network.mean = (purple + pink) / 2
    network.projector.weight[:] = torch.stack([purple - pink, pink - purple])
    network.classifier.weight[:] = torch.eye(2)
    network.prototypes[:] = torch.eye(2).flip(0)
    write_checkpoint(Model(network, ("Normal", "Tumour"), "tpmil", encoder.recipe, "Normal"), path)
    return path


def write_plain_slide(path, colour, size=(1280, 1024)):
    """Tissue of one colour from edge to edge: 1,280 patches for the colour model, by default."""
    return write_slide(path, draw(size, blobs=[(0.5, 0.5, 2, colour)]))


def write_run(folder, patients):
    """A run whose final model names class 0, and whose fold 0 held out these slides and names 1."""
    write_model(folder / "model.safetensors", 0)
    write_model(folder / "fold_0.safetensors", 1)
    rows = [(slide, patient, 0, "test") for slide, patient in patients.items()]
    roles = pd.DataFrame(rows, columns=["slide_id", "case_id", "fold", "role"])
    write_table(roles, folder / "splits.csv")
    return folder
