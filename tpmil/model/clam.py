"""Bring in a checkpoint that CLAM trained."""

import re
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from tpmil.errors import TPMILError
from tpmil.features.recipe import DEFAULT_ENCODER, DEFAULT_WIDTH, Recipe
from tpmil.features.torch_files import load_saved
from tpmil.limits import check_size
from tpmil.model.checkpoint import MAX_BYTES, network_from
from tpmil.model.model import Description, Model
from tpmil.model.network import Network

# The attention block is child 3 of `attention_net`, or child 2 in a network without dropout.
_LAYERS = {
    r"attention_net\.0": "projector",
    r"attention_net\.[23]\.attention_a\.0": "attention_v",
    r"attention_net\.[23]\.attention_b\.0": "attention_u",
    r"attention_net\.[23]\.attention_c": "attention_w",
    r"classifiers": "classifier",
}


def import_clam(path: Path, classes: tuple[str, ...], recipe: Recipe, text: str = "") -> Model:
    """A model without prototypes. CLAM's file records neither its `classes` nor its `recipe`."""
    network = read_clam(path)
    count, width = network.classifier.out_features, network.projector.in_features
    if len(classes) != count or len(set(classes) - {""}) != count:
        raise TPMILError(
            f"{path.name} tells {count} classes apart, so it needs {count} different names, in "
            "CLAM's order.",
            "Give them with --classes.",
        )
    if recipe.encoder == DEFAULT_ENCODER and width != DEFAULT_WIDTH:
        recipe = replace(recipe, encoder=None, input_size=None)  # They came from another encoder.
    description = Description(text or f"Imported from CLAM's {path.name}.")
    return Model(network, classes, "clam", recipe, description=description)


def read_clam(path: Path) -> Network:
    """The network in CLAM's single-branch, gated-attention state dict."""
    not_clam = f"{path.name} is not a checkpoint of CLAM's single-branch model with gated attention"
    check_size(path, MAX_BYTES, "checkpoint")
    try:
        saved = load_saved(path)
        saved = {name.replace("module.", ""): tensor for name, tensor in saved.items()}
    except Exception as error:  # Unpickling raises errors of every type.
        raise TPMILError(f"{not_clam}, or it holds code, which is never run.") from error
    if any(re.match(r"classifiers\.\d", name) for name in saved):
        raise TPMILError(
            f"{path.name} is a multi-branch checkpoint (CLAM-MB), with an attention map per class. "
            "Only single-branch ones (CLAM-SB) can be imported."
        )
    tensors: dict[str, Tensor] = {
        f"{ours}.{match[1]}": tensor
        for name, tensor in saved.items()
        for theirs, ours in _LAYERS.items()
        if (match := re.fullmatch(rf"{theirs}\.(weight|bias)", name))
    }
    try:
        hidden, width = tensors["projector.weight"].shape
        unused = {"mean": torch.zeros(width), "std": torch.ones(width)}
        return network_from(tensors | unused | {"prototypes": torch.empty(0, hidden)})
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise TPMILError(f"{not_clam}.") from error
