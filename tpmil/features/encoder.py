"""Patches in, feature vectors out."""

import threading
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tpmil.errors import TPMILError
from tpmil.features.backbone import build_backbone
from tpmil.features.catalogue import blueprint_of, canonical, completed
from tpmil.features.devices import choose_device, fastest_dtype
from tpmil.features.download import Report, fetch_weights, supplied_path
from tpmil.features.recipe import DEFAULT_RECIPE, Recipe

_PRECISIONS = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}


class Encoder:
    """A recipe's network, ready on the fastest device. It may be called from several threads.

    `precision` is "auto" or "fp32". `weights` is a file to use in place of the published one, and
    `report` follows the download of that.
    """

    def __init__(
        self,
        recipe: Recipe = DEFAULT_RECIPE,
        *,
        device: str = "auto",
        precision: str = "auto",
        weights: Path | None = None,
        report: Report | None = None,
    ) -> None:
        check_complete(recipe)
        assert recipe.encoder and recipe.mpp and recipe.patch_size and recipe.input_size
        self.mpp, self.patch_size, self._side = recipe.mpp, recipe.patch_size, recipe.input_size
        self.device = choose_device(device)
        self._dtype = torch.float32 if precision == "fp32" else fastest_dtype(self.device)
        self.precision = _PRECISIONS[self._dtype]
        # On a CPU, a batch this small stays in the cache, which is worth more than anything else.
        self.batch_size = 4 if self.device.type == "cpu" else 64
        # MPS cannot take work from two threads, and CUDA would only hold more batches in memory.
        self._turn = nullcontext() if self.device.type == "cpu" else threading.Lock()

        name = canonical(recipe.encoder)
        self._blueprint = blueprint = blueprint_of(name, report)
        path = weights or fetch_weights(blueprint.repository, blueprint.file, report)
        self._network, digest = build_backbone(blueprint, path, self._side)
        if recipe.weights not in (None, digest):
            raise TPMILError(
                f"The model was trained on other weights of {name} than those in {path}. Pass its "
                "own with --weights, or save them as "
                f"{supplied_path(blueprint.repository, blueprint.file)}."
            )
        self.recipe = replace(completed(recipe, blueprint), encoder=name, weights=digest)

        self._network.to(self.device, memory_format=torch.channels_last)
        for layer in self._network.modules():
            # Cast once what autocast would cast on every call. Norms and token sums stay in fp32.
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(self._dtype)
        self._mean = 255 * torch.tensor(self.recipe.mean, device=self.device).view(3, 1, 1)
        self._std = 255 * torch.tensor(self.recipe.std, device=self.device).view(3, 1, 1)

    @torch.inference_mode()
    def __call__(self, patches: NDArray[np.uint8]) -> Tensor:
        """RGB patches [B, H, W, 3] to float32 features [B, D] on the CPU."""
        pixels = self._resized(torch.from_numpy(patches).permute(0, 3, 1, 2))
        half = self._dtype != torch.float32
        with self._turn, torch.autocast(self.device.type, self._dtype, enabled=half):
            features = self._pooled((pixels.to(self.device) - self._mean) / self._std).cpu()
        if not features.isfinite().all():
            advice = "Try --precision fp32." if half else "Its weights may be damaged."
            raise TPMILError(
                f"The encoder {self.recipe.encoder} gave NaN or infinity in {self.precision}. "
                + advice
            )
        return features

    def _resized(self, pixels: Tensor) -> Tensor:
        side = round(self._side / self._blueprint.crop)
        if pixels.shape[2:] != (side, side):
            # Antialiased and in bytes, this is the resizing that other tools get from Pillow.
            mode = self._blueprint.interpolation
            pixels = nn.functional.interpolate(pixels, (side, side), mode=mode, antialias=True)
        margin = (side - self._side) // 2
        return pixels[..., margin : margin + self._side, margin : margin + self._side]

    def _pooled(self, pixels: Tensor) -> Tensor:
        network = self._network
        if self.recipe.pooling == "layer3":
            stem = network.act1(network.maxpool(network.bn1(network.conv1(pixels))))
            return network.layer3(network.layer2(network.layer1(stem))).float().mean((2, 3))
        if self.recipe.pooling == "class+mean":
            tokens = network.forward_features(pixels).float()
            return torch.cat([tokens[:, 0], tokens[:, network.num_prefix_tokens :].mean(1)], 1)
        return network(pixels).float()


def check_complete(recipe: Recipe) -> None:
    if recipe.gaps:
        raise TPMILError(
            "This model cannot analyse raw slides, because the features it was trained on did not "
            f"record their {', '.join(recipe.gaps)}. Give it feature files made the same way, or "
            "train it again with --encoder, --mpp, --patch-size and --input-size."
        )
