"""Build an encoder's network from its specification and its weights."""

import hashlib
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from tpmil.errors import TPMILError
from tpmil.features import transformers_format
from tpmil.features.catalogue import DSMIL, EncoderSpec
from tpmil.features.torch_files import is_legacy, load_saved

Weights = dict[str, Tensor]


def build_backbone(spec: EncoderSpec, path: Path, input_size: int) -> tuple[Any, str]:
    """The network without its classifier, in eval mode, and the digest of its weights."""
    import timm

    try:
        weights = _read(path)
        network = _load(spec, weights, input_size).eval().requires_grad_(False)
    except Exception as error:  # Unpickling and timm's key filters raise errors of every type.
        raise TPMILError(
            f"{path.name} does not hold the weights of {spec.repository} "
            f"({spec.architecture}, for {input_size} px)."
        ) from error
    if isinstance(network, timm.models.ResNet):
        _fold_batch_norm(network)
    return network, _digest(weights)


def _read(path: Path) -> Weights:
    import timm

    if not is_legacy(path):
        return timm.models.load_state_dict(str(path), weights_only=True)
    saved = load_saved(path)
    return timm.models.clean_state_dict(saved.get("state_dict", saved.get("model", saved)))


def _load(spec: EncoderSpec, weights: Weights, input_size: int) -> nn.Module:
    import timm

    if spec.architecture == transformers_format.ARCHITECTURE:
        return transformers_format.load(spec.arguments, weights, input_size)
    settings = timm.get_pretrained_cfg(spec.architecture)
    assert settings
    arguments: dict[str, Any] = spec.arguments | {"num_classes": 0}
    if settings.fixed_input_size:
        arguments["img_size"] = input_size
    if spec.repository == DSMIL:
        # SimCLR saved them under other names, in the same order, followed by a projection head.
        network: Any = timm.create_model(spec.architecture, **arguments)
        network.load_state_dict(dict(zip(network.state_dict(), weights.values(), strict=False)))
        return network
    heads = [settings.classifier] if isinstance(settings.classifier, str) else settings.classifier
    # Given a classifier to drop, timm would stop checking that every other weight is there.
    body = {k: v for k, v in weights.items() if k.rpartition(".")[0] not in (heads or ())}
    if not body:
        raise ValueError("given no weights, timm would download its own")
    source = {"state_dict": body, "num_classes": 0, "custom_load": False}
    network = timm.create_model(
        spec.architecture, pretrained=True, pretrained_cfg_overlay=source, **arguments
    )
    del network.pretrained_cfg["state_dict"]  # A second copy, of gigabytes in a foundation model.
    return network


def _fold_batch_norm(network: nn.Module) -> None:
    """Merge each BatchNorm into the convolution before it, which saves a pass over memory."""
    for block in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(block.named_children())):
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(block, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(block, norm_name, nn.Identity())


def _digest(weights: Weights) -> str:
    """The same for the same numbers, whatever the file's format, key names or key order."""
    parts = sorted(
        hashlib.sha256(tensor.detach().float().contiguous().numpy().data).digest()
        for tensor in weights.values()
        if isinstance(tensor, torch.Tensor) and tensor.is_floating_point()
    )
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
