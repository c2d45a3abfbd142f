"""ViTs and DINOv2s as the transformers library saves them, put into timm's ViT.

Both libraries compute the same network under other names. So this needs neither transformers nor
any code from a model's repository.
"""

import re
from collections import defaultdict
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tpmil.features.recipe import Colour

ARCHITECTURE = "transformers"
MODEL_TYPES = "vit", "dinov2", "dinov2_with_registers"

_ACTIVATIONS = {"gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}
_BICUBIC = 3  # Pillow's number for it.

# Applied in turn. Parts that timm keeps in one tensor get their place in it after a #.
_RENAMINGS = {
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.register_tokens": "reg_token",
    r"^embeddings\.": "",
    r"^(encoder\.layer|layers)": "blocks",
    r"attention\.(attention\.query|q_proj)(.*)": r"attn.qkv\2#0",
    r"attention\.(attention\.key|k_proj)(.*)": r"attn.qkv\2#1",
    r"attention\.(attention\.value|v_proj)(.*)": r"attn.qkv\2#2",
    r"attention\.(output\.dense|o_proj)": "attn.proj",
    r"mlp\.gate_proj(.*)": r"mlp.fc1\1#0",
    r"mlp\.up_proj(.*)": r"mlp.fc1\1#1",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out|mlp\.down_proj": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"^layernorm": "norm",
}


def swiglu(**arguments: Any) -> nn.Module:
    from timm.layers import SwiGLUPacked

    return SwiGLUPacked(**arguments)


SWIGLU = {"mlp_layer": swiglu, "act_layer": nn.SiLU}


def arguments_of(config: dict[str, Any]) -> dict[str, Any]:
    """timm's arguments for a config.json. What that leaves out has transformers' default."""
    from timm.layers import get_act_layer

    kind, width = config["model_type"], config.get("hidden_size", 768)
    is_vit, activation = kind == "vit", config.get("hidden_act", "gelu")
    eps = config.get("layer_norm_eps", 1e-12 if is_vit else 1e-6)
    arguments = {
        "patch_size": config.get("patch_size", 14 if kind == "dinov2" else 16),
        "embed_dim": width,
        "depth": config.get("num_hidden_layers", 12),
        "num_heads": config.get("num_attention_heads", 12),
        "qkv_bias": config.get("qkv_bias", True),
        "reg_tokens": config.get("num_register_tokens", 4 * kind.endswith("registers")),
        "init_values": None if is_vit else 1,
        "norm_layer": partial(nn.LayerNorm, eps=eps),
        "act_layer": get_act_layer(_ACTIVATIONS.get(activation, activation)),
    }
    if is_vit:
        hidden = config.get("intermediate_size", 3072)
    else:
        hidden = int(width * config.get("mlp_ratio", 4))
        if config.get("use_swiglu_ffn"):
            # Two halves, each of two thirds of the usual width, rounded up to a multiple of 8.
            hidden, arguments = 16 * -(-(hidden * 2 // 3) // 8), arguments | SWIGLU
    return arguments | {"mlp_ratio": (hidden + 0.5) / width}  # timm rounds the product down.


def preparation_of(processor: dict[str, Any]) -> dict[str, Any]:
    """An `EncoderSpec`'s mean, std and interpolation, from a preprocessor_config.json."""
    normalises = processor.get("do_normalize", True)
    rescales = processor.get("do_rescale", True)
    white = 255 * (processor.get("rescale_factor", 1 / 255) if rescales else 1)

    def colour(given: Any) -> Colour:
        red, green, blue = given if isinstance(given, list) else [given] * 3
        return red / white, green / white, blue / white

    return {
        "mean": colour(processor["image_mean"] if normalises else 0),
        "std": colour(processor["image_std"] if normalises else 1),
        "interpolation": "bicubic" if processor.get("resample") == _BICUBIC else "bilinear",
    }


def load(arguments: dict[str, Any], weights: dict[str, Tensor], input_size: int) -> nn.Module:
    """A network that gives `last_hidden_state[:, 0]`."""
    from timm.layers import resample_abs_pos_embed
    from timm.models import VisionTransformer

    with torch.device("meta"):  # Drawing a billion random weights first would take a while.
        network = VisionTransformer(input_size, num_classes=0, no_embed_class=True, **arguments)
    state = _renamed(weights)
    # Registers have no position, so the class token's is added to it once and for all.
    state["cls_token"] = state["cls_token"] + state["pos_embed"][:, :1]
    state["pos_embed"] = resample_abs_pos_embed(
        state["pos_embed"][:, 1:],
        list(network.patch_embed.grid_size),
        num_prefix_tokens=0,
        antialias="reg_token" in state,  # In this too, DINOv2 with registers differs.
    )
    network.load_state_dict(state, assign=True)
    return network


def _renamed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in weights.items():
        name = re.sub(rf"^({'|'.join(MODEL_TYPES)})\.", "", name)
        if re.match(r"(classifier|pooler|decoder)\.|embeddings\.mask_token", name):
            continue
        for old, new in _RENAMINGS.items():
            name = re.sub(old, new, name)
        name, _, place = name.partition("#")
        parts[name][place] = tensor.float()
    return {name: _joined(pieces) for name, pieces in parts.items()}


def _joined(pieces: dict[str, Tensor]) -> Tensor:
    return pieces[""] if "" in pieces else torch.cat([pieces[place] for place in sorted(pieces)])
