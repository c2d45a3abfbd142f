"""Feature files, models and runs whose answers are known beforehand."""

from dataclasses import replace

import pandas as pd
import torch

from tpmil.files import demo_model_path
from tpmil.model.checkpoint import read_checkpoint, write_checkpoint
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


def write_run(folder, patients):
    """A run whose final model names class 0, and whose fold 0 held out these slides and names 1."""
    write_model(folder / "model.safetensors", 0)
    write_model(folder / "fold_0.safetensors", 1)
    rows = [(slide, patient, 0, "test") for slide, patient in patients.items()]
    roles = pd.DataFrame(rows, columns=["slide_id", "case_id", "fold", "role"])
    write_table(roles, folder / "splits.csv")
    return folder
