"""What a plain vision transformer need not compute."""

from typing import Any

from torch import Tensor, nn

_PLAIN = {
    *("Block", "Attention", "Mlp", "GluMlp", "LayerScale", "LayerNorm", "Linear"),
    *("GELU", "GELUTanh", "QuickGELU", "ReLU", "SiLU", "Identity", "Dropout"),
}


def is_plain_vit(network: Any) -> bool:
    """Whether it is timm's ViT with a class token, and blocks of nothing but the usual layers."""
    if type(network).__name__ != "VisionTransformer" or network.cls_token is None:
        return False
    return all(
        {type(layer).__name__ for layer in block.modules()} <= _PLAIN
        and [layer for layer in block.attn.children() if list(layer.parameters())]
        == [block.attn.qkv, block.attn.proj]
        for block in network.blocks
    )


def keep_only_class_token(network: Any) -> None:
    """Where a plain ViT's output is its class token, its last block can skip the other tokens."""
    if network.global_pool == "token":
        network.blocks[-1] = _ClassTokenBlock(network.blocks[-1])


class _ClassTokenBlock(nn.Module):
    """What the block gives for the class token, [B, 1, D]. It still attends to every token."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        block, attention = self.block, self.block.attn
        heads = attention.qkv(block.norm1(tokens)).unflatten(2, (3, attention.num_heads, -1))
        queries, keys, values = heads.permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(queries[:, :, :1], keys, values)
        token = tokens[:, :1] + block.ls1(attention.proj(attended.transpose(1, 2).flatten(2)))
        return token + block.ls2(block.mlp(block.norm2(token)))
