"""Slide file to features: TPMIL against a plain loop that works as CLAM's does.

    python benchmarks/extraction.py [--side PIXELS] [--device DEVICE]

Both encode the same patches of a freshly drawn slide with the same ResNet-50, on every core.
Loading the networks is not timed. TPMIL's time includes finding the tissue; the plain loop is given
the coordinates.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import openslide
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torchvision import transforms

from tpmil.demo.cohort import draw_slide
from tpmil.demo.masks import SUBTYPES
from tpmil.features.devices import core_count, describe
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import extract
from tpmil.features.recipe import DEFAULT_ENCODER
from tpmil.slides.grid import PatchGrid
from tpmil.slides.slide import open_slide

BATCH = 256
PREPARE = transforms.Compose(
    [
        transforms.Resize(224),
        transforms.ToTensor(),
        transforms.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
    ]
)


@torch.inference_mode()
def plain_loop(path: Path, grid: PatchGrid, network: nn.Module, device: torch.device) -> Tensor:
    """OpenSlide patch by patch, Pillow's transforms, and large batches in fp32."""
    features, size = [], (grid.size, grid.size)
    with openslide.OpenSlide(path) as slide:
        for start in range(0, len(grid), BATCH):
            corners = grid.coords[start : start + BATCH].tolist()
            patches = [PREPARE(slide.read_region(at, 0, size).convert("RGB")) for at in corners]
            (maps,) = network(torch.stack(patches).to(device))
            features.append(maps.mean((2, 3)).cpu())
    return torch.cat(features)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=8192, help="of the slide, in pixels")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()

    torch.set_num_threads(core_count())  # Or OMP_NUM_THREADS would hold back the plain loop alone.
    encoder = Encoder(device=options.device)
    network = timm.create_model(
        DEFAULT_ENCODER, pretrained=True, features_only=True, out_indices=[3]
    )
    network.eval().requires_grad_(False).to(encoder.device)
    # A network's first call sets up its kernels.
    encoder(np.zeros((encoder.batch_size, 256, 256, 3), np.uint8))
    network(torch.zeros(4, 3, 224, 224, device=encoder.device))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "slide.tiff")
        draw_slide(path, SUBTYPES[0], seed=0, size=(options.side, options.side))
        start = time.perf_counter()
        with open_slide(path) as slide:
            bag = extract(slide, encoder)
        ours = time.perf_counter() - start
        start = time.perf_counter()
        features = plain_loop(path, bag.grid, network, encoder.device)
        plain = time.perf_counter() - start

    difference = ((bag.features - features).norm(dim=1) / features.norm(dim=1)).max()
    print(f"{len(bag):,} patches on {describe(encoder.device)}, with {core_count()} cores")
    print(f"Plain loop, fp32 {len(bag) / plain:8.1f} patches/s")
    print(f"TPMIL, {encoder.precision}      {len(bag) / ours:8.1f} patches/s")
    print(f"Ratio            {plain / ours:8.1f}×")
    print(f"Largest relative difference in a patch's features: {difference:.2%}")


if __name__ == "__main__":
    main()
