"""Encoders by name: how to build each, and what it expects of a patch."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import nn

from tpmil.errors import TPMILError
from tpmil.features import transformers_format
from tpmil.features.download import (
    CONFIG,
    PICKLE,
    PROCESSOR,
    SAFETENSORS,
    MissingFile,
    fetch,
    in_folder,
    supplied_path,
)
from tpmil.features.recipe import DEFAULT_ENCODER, Colour, Recipe
from tpmil.features.transformers_format import SWIGLU
from tpmil.progress import ProgressCallback, ignore_progress

_CONFIGURED = "as in config.json"


@dataclass(frozen=True)
class EncoderSpec:
    """`repository` and `file` name the weights on Hugging Face, or in the encoders folder.

    `pooling` is "layer3" (a ResNet's third stage, averaged), "class+mean" (the class token beside
    the mean patch token) or "own" (whatever the network gives without its classifier). `crop` is
    the share of a patch's side that is kept around its centre. `gpu_dtype` is the precision that
    the network is known to work in on a GPU.

    Where the architecture is `_CONFIGURED`, `spec_of` reads it from the repository, and if `mean`
    is None, then `mean`, `std` and `interpolation` too.
    """

    architecture: str
    repository: str
    file: str = SAFETENSORS
    arguments: dict[str, Any] = field(default_factory=dict)
    pooling: str = "own"
    mean: Colour | None = (0.485, 0.456, 0.406)  # ImageNet's.
    std: Colour | None = (0.229, 0.224, 0.225)
    interpolation: str = "bilinear"
    crop: float = 1
    gated: bool = False
    gpu_dtype: torch.dtype = torch.float16


def _gated(
    architecture: str, repository: str, arguments: dict[str, Any], **rest: Any
) -> EncoderSpec:
    arguments = {"init_values": 1e-5, **arguments}
    return EncoderSpec(architecture, repository, PICKLE, arguments, gated=True, **rest)


_UNI2 = {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 2.66667 * 2, **SWIGLU}
_VIRCHOW = {"mlp_ratio": 5.3375, "global_pool": "", **SWIGLU}
_OPTIMUS: dict[str, Any] = {
    "mean": (0.707223, 0.578729, 0.703617),
    "std": (0.211883, 0.230117, 0.177517),
}
_HALVES: dict[str, Any] = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
_FP32: dict[str, Any] = {"gpu_dtype": torch.float32}  # As TRIDENT runs them.
_HIBOU: dict[str, Any] = _FP32 | {"mean": (0.7068, 0.5755, 0.722), "std": (0.195, 0.2316, 0.1816)}
_LUNIT: dict[str, Any] = _FP32 | {
    "mean": (0.70322989, 0.53606487, 0.66096631),
    "std": (0.21716536, 0.26081574, 0.20723464),
}
_BICUBIC: dict[str, Any] = {"interpolation": "bicubic"}


def _ported(architecture: str, tag: str, **rest: Any) -> EncoderSpec:
    """Its makers publish it on GitHub. This is the copy on Hugging Face, which TRIDENT uses."""
    return EncoderSpec(architecture, f"{_PORTER}/{architecture}.{tag}", **rest)


def _kaiko(architecture: str) -> EncoderSpec:
    return _ported(architecture, "kaiko_ai_towards_large_pathology_fms", **_HALVES, **_FP32)


_PORTER, DSMIL = "1aurent", "dsmil"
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
    # Where TRIDENT has one of these, the name is its spelling, which older checkpoints record.
    "h0-mini": EncoderSpec(
        _CONFIGURED, "bioptimus/H0-mini", arguments=SWIGLU, gated=True, **_OPTIMUS, **_BICUBIC
    ),
    "phikon": EncoderSpec(_CONFIGURED, "owkin/phikon", **_FP32),
    "phikon_v2": EncoderSpec(_CONFIGURED, "owkin/phikon-v2", **_FP32),
    "hibou_b": EncoderSpec(_CONFIGURED, "histai/hibou-b", gated=True, **_HIBOU, **_BICUBIC),
    "hibou_l": EncoderSpec(_CONFIGURED, "histai/hibou-L", gated=True, **_HIBOU, **_BICUBIC),
    "midnight": EncoderSpec(_CONFIGURED, "kaiko-ai/midnight", pooling="class+mean", **_HALVES),
    "lunit-p8": _ported("vit_small_patch8_224", "lunit_dino", **_LUNIT, **_BICUBIC),
    "lunit-p16": _ported("vit_small_patch16_224", "lunit_dino", **_LUNIT, **_BICUBIC),
    "kaiko-vits16": _kaiko("vit_small_patch16_224"),
    "kaiko-vits8": _kaiko("vit_small_patch8_224"),
    "kaiko-vitb16": _kaiko("vit_base_patch16_224"),
    "kaiko-vitb8": _kaiko("vit_base_patch8_224"),
    "kaiko-vitl14": _kaiko("vit_large_patch14_reg4_dinov2"),
    # TRIDENT pools Midnight, and prepares patches for Lunit, otherwise than their makers do.
    "midnight12k": EncoderSpec(_CONFIGURED, "kaiko-ai/midnight", **_HALVES),
    "lunit-vits8": replace(
        _ported("vit_small_patch8_224", "lunit_dino", mean=None, crop=224 / 248, **_FP32),
        architecture=_CONFIGURED,
    ),
}

# TRIDENT's names, which its feature files record, and the makers' own. A bare "resnet50" is also
# what people type for the paper's encoder, and timm would answer it with other weights.
_ALIASES = {
    "resnet50": DEFAULT_ENCODER,
    "uni_v1": "uni",
    "uni_v2": "uni2-h",
    "gigapath": "prov-gigapath",
    "hoptimus0": "h-optimus-0",
    "hoptimus1": "h-optimus-1",
    "phikon-v2": "phikon_v2",
    "hibou-b": "hibou_b",
    "hibou-l": "hibou_l",
} | {
    spec.repository.lower(): name
    for name, spec in reversed(CATALOGUE.items())  # Of two with one repository, the first.
    # Named by its repository, a port has the recipe of its own config.json, which is another.
    if not spec.repository.startswith(_PORTER)
}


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


def spec_of(
    name: str, progress: ProgressCallback = ignore_progress, folder: Path | None = None
) -> EncoderSpec:
    """Look a canonical name up: in the catalogue, in timm, or on Hugging Face.

    `folder` holds the repository's files, in place of Hugging Face.
    """
    import timm

    spec = CATALOGUE.get(name)
    if spec is None and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        spec = EncoderSpec(_CONFIGURED, name, mean=None)
    if spec and spec.architecture == _CONFIGURED:
        repository = spec.repository
        return _configured(
            spec,
            lambda file: in_folder(folder, file) if folder else fetch(repository, file, progress),
        )
    if spec:
        return spec
    if name in timm.list_pretrained(name):
        settings = timm.get_pretrained_cfg(name)
        assert settings
        return _as_in_timm(
            EncoderSpec(name, settings.hf_hub_id or f"timm/{name}"), settings.to_dict()
        )
    raise TPMILError(
        f"There is no encoder called “{name}”. Choose from {', '.join(CATALOGUE)}, "
        "or name a timm model or a Hugging Face repository (owner/name).",
        "A file or folder of weights goes in --weights.",
    )


def _configured(spec: EncoderSpec, path_of: Callable[[str], Path]) -> EncoderSpec:
    """From the config.json that timm or transformers saves with a model."""
    path = path_of(CONFIG)
    try:
        config = json.loads(path.read_bytes())
        if "architecture" in config:
            return _from_timm(spec, config)
        return _from_transformers(spec, config, path_of)
    except (
        ArithmeticError,
        AttributeError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise TPMILError(
            f"The config.json of {spec.repository} describes neither a model that timm has nor a "
            "ViT or DINOv2 of transformers."
        ) from error


def _from_timm(spec: EncoderSpec, config: dict[str, Any]) -> EncoderSpec:
    import timm

    timm.get_pretrained_cfg(config["architecture"], allow_unregistered=False)
    arguments = {"global_pool": config.get("global_pool")} | (config.get("model_args") or {})
    for name in signature(timm.create_model).parameters:  # timm lets no file set these.
        arguments.pop(name, None)
    if not arguments["global_pool"]:  # Unpooled, it would give a vector per token.
        del arguments["global_pool"]
    spec = replace(spec, architecture=config["architecture"], arguments=arguments | spec.arguments)
    # What the file leaves out, timm takes from its own defaults and not the architecture's.
    settings = timm.models.PretrainedCfg().to_dict() | config.get("pretrained_cfg", config)
    return spec if spec.mean else _as_in_timm(spec, settings)


def _as_in_timm(spec: EncoderSpec, settings: dict[str, Any]) -> EncoderSpec:
    return replace(
        spec,
        file=settings.get("hf_hub_filename") or SAFETENSORS,
        mean=tuple(settings["mean"]),
        std=tuple(settings["std"]),
        interpolation="bicubic" if settings.get("interpolation") == "bicubic" else "bilinear",
    )


def _from_transformers(
    spec: EncoderSpec, config: dict[str, Any], path_of: Callable[[str], Path]
) -> EncoderSpec:
    if config["model_type"] not in transformers_format.MODEL_TYPES:
        raise TPMILError(
            f"{spec.repository} is a “{config['model_type']}” model, and in the transformers "
            "format only ViT and DINOv2 can encode."
        )
    # Hibou's code only adds registers. What an unknown model's does, its weights need not show.
    if "auto_map" in config and spec not in CATALOGUE.values():
        raise TPMILError(f"{spec.repository} needs code of its own, which TPMIL never runs.")
    arguments = transformers_format.arguments_of(config)
    spec = replace(spec, architecture=transformers_format.ARCHITECTURE, arguments=arguments)
    if spec.mean:
        return spec
    try:
        processor = json.loads(path_of(PROCESSOR).read_bytes())
        return replace(spec, **transformers_format.preparation_of(processor))
    except (MissingFile, AttributeError, KeyError, TypeError, ValueError) as error:
        # Midnight has no such file, and is trained on other colours than DINOv2: no guess is safe.
        raise TPMILError(
            f"{spec.repository} does not say how its pixels are normalised. Save a "
            "preprocessor_config.json with image_mean and image_std in "
            f"{supplied_path(spec.repository, '')}.",
            "With a folder in --weights, save it there.",
        ) from error
