"""Encoders with random weights, for machines that cannot download any."""

import timm
import torch
from safetensors.torch import save_file

from tpmil.features.catalogue import CATALOGUE


def untrained(encoder):
    spec = CATALOGUE[encoder]
    sizing = {"img_size": 224} if spec.architecture.startswith("vit") else {}
    return timm.create_model(spec.architecture, **spec.arguments | sizing, num_classes=0)


def write_random_weights(encoder, path):
    """As timm starts a network, its blocks add nothing, and a fault in them would not show."""
    network = untrained(encoder)
    with torch.no_grad():
        for name, weight in network.named_parameters():
            if name.endswith(("bn3.weight", "gamma")):
                weight.uniform_(0.1, 0.3)
            elif name.endswith("bias"):
                weight.normal_(0, 0.02)
    save_file(network.state_dict(), path)
    return path
