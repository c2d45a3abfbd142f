"""Encoders by name: how to build each, and what it expects of a patch."""

import json
import re
from dataclasses import dataclass, field
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import nn

from tpmil.errors import TPMILError
from tpmil.features.download import PICKLE, SAFETENSORS, fetch
from tpmil.features.recipe import DEFAULT_ENCODER, Colour, Recipe
from tpmil.progress import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class EncoderSpec:
    """`repository` and `file` name the weights on Hugging Face, or in the encoders folder.

    `pooling` is "layer3" (a ResNet's third stage, averaged), "class+mean" (the class token beside
    the mean patch token) or "own" (whatever the network gives without its classifier). `crop` is
    the share of a patch's side that is kept around its centre. `gpu_dtype` is the half precision
    that the network is made for.
    """

    architecture: str
    repository: str
    file: str = SAFETENSORS
    arguments: dict[str, Any] = field(default_factory=dict)
    pooling: str = "own"
    mean: Colour = (0.485, 0.456, 0.406)  # ImageNet's.
    std: Colour = (0.229, 0.224, 0.225)
    interpolation: str = "bilinear"
    crop: float = 1
    gated: bool = False
    gpu_dtype: torch.dtype = torch.float16


def _gated(
    architecture: str, repository: str, arguments: dict[str, Any], **rest: Any
) -> EncoderSpec:
    arguments = {"init_values": 1e-5, **arguments}
    return EncoderSpec(architecture, repository, PICKLE, arguments, gated=True, **rest)


def _swiglu(**arguments: Any) -> nn.Module:
    from timm.layers import SwiGLUPacked

    return SwiGLUPacked(**arguments)


_SWIGLU = {"mlp_layer": _swiglu, "act_layer": nn.SiLU}
_UNI2 = {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 2.66667 * 2, **_SWIGLU}
_VIRCHOW = {"mlp_ratio": 5.3375, "global_pool": "", **_SWIGLU}
_OPTIMUS = {"mean": (0.707223, 0.578729, 0.703617), "std": (0.211883, 0.230117, 0.177517)}

DSMIL = "dsmil"
CATALOGUE = {
    DEFAULT_ENCODER: EncoderSpec("resnet50", "timm/resnet50.tv_in1k", pooling="layer3"),
    DSMIL: EncoderSpec(
        "resnet18",
        DSMIL,
        "model.pth",
        {"norm_layer": nn.InstanceNorm2d},
        mean=(0.0, 0.0, 0.0),
        std=(1.0, 1.0, 1.0),
    ),
    "uni": _gated("vit_large_patch16_224", "MahmoodLab/UNI", {}),
    "uni2-h": _gated(
        "vit_giant_patch14_224",
        "MahmoodLab/UNI2-h",
        {"reg_tokens": 8, "no_embed_class": True, **_UNI2},
        gpu_dtype=torch.bfloat16,
    ),
    "virchow": _gated(
        "vit_huge_patch14_224",
        "paige-ai/Virchow",
        _VIRCHOW,
        pooling="class+mean",
        interpolation="bicubic",
    ),
    "virchow2": _gated(
        "vit_huge_patch14_224",
        "paige-ai/Virchow2",
        {"reg_tokens": 4, **_VIRCHOW},
        pooling="class+mean",
        interpolation="bicubic",
    ),
    "prov-gigapath": _gated(
        "vit_giant_patch14_dinov2",
        "prov-gigapath/prov-gigapath",
        {"patch_size": 16, "mlp_ratio": 5.33334},
        interpolation="bicubic",
        crop=224 / 256,
    ),
    "h-optimus-0": _gated("vit_giant_patch14_reg4_dinov2", "bioptimus/H-optimus-0", {}, **_OPTIMUS),
    "h-optimus-1": _gated("vit_giant_patch14_reg4_dinov2", "bioptimus/H-optimus-1", {}, **_OPTIMUS),
}

# TRIDENT's names, which its feature files record. A bare "resnet50" is also what people type for
# the paper's encoder, and timm would answer it with other weights.
_ALIASES = {
    "resnet50": DEFAULT_ENCODER,
    "uni_v1": "uni",
    "uni_v2": "uni2-h",
    "gigapath": "prov-gigapath",
    "hoptimus0": "h-optimus-0",
    "hoptimus1": "h-optimus-1",
} | {spec.repository.lower(): name for name, spec in CATALOGUE.items()}


def canonical(name: str) -> str:
    """The one spelling of an encoder's name that recipes record and compare."""
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if name.lower() in CATALOGUE or name.lower() in _ALIASES:
        return _ALIASES.get(name.lower(), name.lower())
    import timm

    name = name.removeprefix("timm/")
    if name in timm.list_models(name):
        # A bare architecture stands for its default weights, which a later timm may change.
        tag = getattr(timm.get_pretrained_cfg(name), "tag", None)
        return f"{name}.{tag}" if tag else name
    return name


def given_recipe(
    encoder: str | None, mpp: float | None, patch_size: int | None, input_size: int | None
) -> Recipe:
    """The recipe that a user's options describe."""
    return Recipe(canonical(encoder) if encoder else None, mpp, patch_size, input_size)


def completed(recipe: Recipe, spec: EncoderSpec) -> Recipe:
    """The recipe, with what follows from its encoder written in."""
    return recipe.filled_from(Recipe(pooling=spec.pooling, mean=spec.mean, std=spec.std))


def spec_of(name: str, progress: ProgressCallback = ignore_progress) -> EncoderSpec:
    """Look a canonical name up: in the catalogue, in timm, or as a timm model on Hugging Face."""
    import timm

    if name in CATALOGUE:
        return CATALOGUE[name]
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        return _configured(name, fetch(name, "config.json", progress))
    if name in timm.list_pretrained(name):
        settings = timm.get_pretrained_cfg(name)
        assert settings
        return _described(name, settings.hf_hub_id or f"timm/{name}", settings.to_dict(), {})
    raise TPMILError(
        f"There is no encoder called “{name}”. Choose from {', '.join(CATALOGUE)}, "
        "or name a timm model or a Hugging Face repository (owner/name) that holds one.",
        "A file of weights goes in --weights.",
    )


def _configured(repository: str, path: Path) -> EncoderSpec:
    """From the config.json that timm publishes with a model."""
    import timm

    try:
        config = json.loads(path.read_bytes())
        architecture = config["architecture"]
        timm.get_pretrained_cfg(architecture, allow_unregistered=False)
        # What the file leaves out, timm takes from its own defaults and not the architecture's.
        settings = timm.models.PretrainedCfg().to_dict() | config.get("pretrained_cfg", config)
        arguments = {"global_pool": config.get("global_pool")} | (config.get("model_args") or {})
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise TPMILError(f"{repository} is not a model that timm can load.") from error
    for name in signature(timm.create_model).parameters:  # timm lets no file set these.
        arguments.pop(name, None)
    if not arguments["global_pool"]:  # Unpooled, it would give a vector per token.
        del arguments["global_pool"]
    return _described(architecture, repository, settings, arguments)


def _described(
    architecture: str, repository: str, settings: dict[str, Any], arguments: dict[str, Any]
) -> EncoderSpec:
    return EncoderSpec(
        architecture,
        repository,
        settings.get("hf_hub_filename") or SAFETENSORS,
        arguments,
        mean=tuple(settings["mean"]),
        std=tuple(settings["std"]),
        interpolation="bicubic" if settings.get("interpolation") == "bicubic" else "bilinear",
    )
