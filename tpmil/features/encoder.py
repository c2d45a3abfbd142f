"""Patches in, feature vectors out."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tpmil.errors import DeviceError, TPMILError, check_option
from tpmil.features.backbone import build_backbone
from tpmil.features.catalogue import canonical, completed, spec_of
from tpmil.features.devices import choose_device, describe, fastest_dtype, is_out_of_memory, is_x86
from tpmil.features.download import fetch_weights, in_folder, supplied_path
from tpmil.features.fused import FloatKernel, Kernel, run, steps_of
from tpmil.features.precision import ACCEPTED_PRECISIONS
from tpmil.features.recipe import DEFAULT_RECIPE, Recipe
from tpmil.features.vit import is_plain_vit, keep_only_class_token
from tpmil.memory import reuse_freed_memory
from tpmil.progress import ProgressCallback, ignore_progress

Patches = NDArray[np.uint8]

_PRECISIONS = {torch.float32: "fp32", torch.float16: "fp16", torch.bfloat16: "bf16"}


class Encoder:
    """A recipe's network, ready on the fastest device. It may be called from several threads.

    `precision` is "auto", "fp32" or "int8". The last is "auto" here, and lets an extraction fit
    integers to its slide. `weights` is a file, or a folder like a repository, to use in place of
    the published one, and `progress` follows the download of that.
    """

    def __init__(
        self,
        recipe: Recipe = DEFAULT_RECIPE,
        *,
        device: str = "auto",
        precision: str = "auto",
        weights: Path | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        check_complete(recipe)
        check_option("precision", precision, ACCEPTED_PRECISIONS)
        assert recipe.encoder and recipe.patch_size and recipe.input_size
        self.patch_size, self._side = recipe.patch_size, recipe.input_size
        self.device = choose_device(device)
        self._device_name = describe(self.device)  # A GPU that has failed may not answer.
        # On a CPU, a batch this small stays in the cache, which is worth more than anything else.
        self.batch_size = {"cpu": 4, "mps": 64, "cuda": 128}[self.device.type]
        # One lasting thread feeds a GPU. MPS cannot take work from two, and cuDNN never frees
        # what it has kept for a thread, so each slide's own threads would leak.
        self._gpu_thread = None if self.device.type == "cpu" else ThreadPoolExecutor(1)
        self.turn = threading.Lock()

        name = canonical(recipe.encoder)
        folder = weights if weights and weights.is_dir() else None
        self._spec = spec = spec_of(name, progress, folder)
        fastest = fastest_dtype(self.device, spec.gpu_dtype)
        self._dtype = torch.float32 if precision == "fp32" else fastest
        self.precision = _PRECISIONS[self._dtype]
        given = in_folder(folder, spec.file) if folder else weights
        path = given or fetch_weights(spec.repository, spec.file, progress)
        self._network, digest = build_backbone(spec, path, self._side)
        if recipe.weights not in (None, digest):
            raise TPMILError(
                f"The model was trained on other weights of {name} than those in {path}. Save its "
                f"own as {supplied_path(spec.repository, spec.file)}.",
                "Or pass them with --weights.",
            )
        self.recipe = replace(completed(recipe, spec), encoder=name, weights=digest)
        if self.recipe.pooling == "layer3":
            self._network.layer4 = nn.Identity()  # It never runs, and is two thirds of the weights.
        is_vit = is_plain_vit(self._network)
        if is_vit and self.recipe.pooling == "own":
            keep_only_class_token(self._network)

        for layer in self._network.modules():
            # Cast once what autocast would cast on every call. Norms and token sums stay in fp32.
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(self._dtype)
        # Moved once it is cast, so that a GPU never needs memory for all of it in fp32.
        try:
            self._network.to(self.device, memory_format=torch.channels_last)
            self.mean = 255 * torch.tensor(self.recipe.mean, device=self.device).view(3, 1, 1)
            self.std = 255 * torch.tensor(self.recipe.std, device=self.device).view(3, 1, 1)
        except RuntimeError as error:
            self._give_up(error)
        stages = 3 if self.recipe.pooling == "layer3" else 4
        self.steps = steps_of(self._network, stages) if self.device.type == "cpu" else []
        self.kernel = FloatKernel()
        if is_vit and self.device.type == "cpu":
            reuse_freed_memory()  # Or each block would ask the system for megabytes anew.
        has_int8 = bool(self.steps) or (is_vit and self.device.type == "cpu" and is_x86())
        self.may_quantise = precision == "int8" and has_int8

    @torch.inference_mode()
    def __call__(self, patches: Patches) -> Tensor:
        """RGB patches [B, H, W, 3] to float32 features [B, D] on the CPU."""
        features = self.fused(patches, self.kernel) if self.steps else self._in_parts(patches)
        if not features.isfinite().all():
            raise TPMILError(
                f"The encoder {self.recipe.encoder} gave NaN or infinity in {self.precision}. Its "
                "weights may be damaged.",
                "If not, try --precision fp32." * (self._dtype != torch.float32),
            )
        return features

    def fused(self, patches: Patches, kernel: Kernel) -> Tensor:
        return run(self.steps, kernel, (self.pixels(patches) - self.mean) / self.std)

    def with_layers(self, kind: type, change: Callable[[Any], nn.Module]) -> "Encoder":
        """A ViT's encoder, with `change(layer)` for each layer of this kind in its blocks."""
        layers = self._network.blocks.modules()
        twin = copy(self)
        twin._network = deepcopy(
            self._network, {id(layer): change(layer) for layer in layers if type(layer) is kind}
        )
        return twin

    @property
    def prefix_tokens(self) -> int:
        """A ViT's class token and registers, which come before the patches' tokens."""
        return self._network.num_prefix_tokens

    def pixels(self, patches: Patches | Tensor) -> Tensor:
        """[B, 3, side, side], from 0 to 255, on the device."""
        pixels = torch.as_tensor(patches)
        if self.device.type == "cuda":
            # From pinned memory the copy is queued like a kernel, and Python goes on meanwhile.
            pixels = pixels.to(self.device, non_blocking=True).float()
        return self._resized(pixels.permute(0, 3, 1, 2)).to(self.device)

    def _resized(self, pixels: Tensor) -> Tensor:
        side = round(self._side / self._spec.crop)
        if pixels.shape[2:] != (side, side):
            # Antialiased and in bytes, this is the resizing that other tools get from Pillow.
            mode = self._spec.interpolation
            pixels = nn.functional.interpolate(pixels, (side, side), mode=mode, antialias=True)
            if pixels.is_floating_point():  # A GPU cannot resize bytes.
                pixels = pixels.round_().clamp_(0, 255)
        margin = (side - self._side) // 2
        return pixels[..., margin : margin + self._side, margin : margin + self._side]

    def _in_parts(self, patches: Patches) -> Tensor:
        """A batch that the GPU has too little memory for is halved, and stays so."""
        size, whole = self.batch_size, torch.from_numpy(patches)
        try:
            # Pinned by the reader's thread, so that the GPU's has only to queue the copy.
            parts = (whole.pin_memory() if self.device.type == "cuda" else whole).split(size)
            if self._gpu_thread is None:
                return torch.cat([self._forward(part) for part in parts])
            return torch.cat(
                [self._gpu_thread.submit(self._queued, p).result().cpu() for p in parts]
            )
        except RuntimeError as error:
            if size == 1 or not is_out_of_memory(error):
                self._give_up(error)
        # Not within the handler, where the traceback keeps the failed batch on the GPU.
        self.batch_size = min(self.batch_size, size // 2)
        return self._in_parts(patches)

    def _give_up(self, error: RuntimeError) -> NoReturn:
        if is_out_of_memory(error):
            fault = f"has too little memory for {self.recipe.encoder}. Close what else is using it."
        elif self._gpu_thread:
            reason = str(error).partition("\n")[0].rstrip(".")
            fault = f"failed ({reason}). Try again, and check the GPU and its driver if it recurs."
        else:
            raise error
        raise DeviceError(f"The {self._device_name} {fault}", "Or pass --device cpu.") from None

    def _queued(self, patches: Tensor) -> Tensor:
        """On CUDA this returns before the GPU is done, so the next batch queues behind it."""
        if self.device.type != "cuda":
            return self._forward(patches).cpu()
        # Unless told not to, cuDNN gives fp32 no more digits than fp16 has.
        exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with exact if self._dtype == torch.float32 else nullcontext():
            return self._forward(patches)

    @torch.inference_mode()
    def _forward(self, patches: Tensor) -> Tensor:
        with torch.autocast(self.device.type, self._dtype, enabled=self._dtype != torch.float32):
            pixels = (self.pixels(patches) - self.mean) / self.std
            return self._pooled(pixels.contiguous(memory_format=torch.channels_last))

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
            f"record their {', '.join(recipe.gaps)}. Give it feature files made the same way.",
            "Or train it again with --encoder, --mpp, --patch-size and --input-size.",
        )
