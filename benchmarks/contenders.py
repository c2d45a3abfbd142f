"""Ways from a slide file to features, each run in a process of its own by extraction.py.

    python benchmarks/contenders.py NAME SLIDE DEVICE ENCODER SECONDS

Each loads its network, and returns the work to be timed on a slide. They import what they need
themselves, because LazySlide's environment has no TPMIL.
"""

import os
import sys
import time
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import timm
import torch
from torchvision import transforms

ENCODERS = {
    "resnet50": "resnet50.tv_in1k",
    "vit-s": "vit_small_patch14_dinov2.lvd142m",
    "vit-b": "vit_base_patch16_224.augreg2_in21k_ft_in1k",
}
RESNET = ENCODERS["resnet50"]


def ours(device, name, precision, fused=True):
    from tpmil.features.encoder import Encoder
    from tpmil.features.extraction import Extraction
    from tpmil.features.recipe import DEFAULT_RECIPE
    from tpmil.slides.slide import open_slide

    encoder = Encoder(replace(DEFAULT_RECIPE, encoder=name), device=device, precision=precision)
    if not fused:  # To show what torch's private operators are worth.
        encoder.steps = []

    def work(slide):
        bag = Extraction(open_slide(slide), encoder).run()
        assert slide.stem == "tiny" or precision in ("auto", bag.precision), "int8 stepped back"
        return bag.features.numpy()

    return work


def network_of(name, device, layout=torch.contiguous_format):
    """A ResNet to `layer3` and averaged, or a ViT's class token."""
    cut = {"features_only": True, "out_indices": [3]}
    shape = cut if name == RESNET else {"img_size": 224, "num_classes": 0}
    network = timm.create_model(name, True, **shape)
    network.eval().requires_grad_(False).to(device, memory_format=layout)
    if name == RESNET:
        return lambda pixels: network(pixels)[0].float().mean((2, 3))
    return lambda pixels: network(pixels).float()


def preparation(name):
    """The arguments of torchvision's Resize, and the normalisation."""
    settings = timm.get_pretrained_cfg(name)
    resizing = 224, transforms.InterpolationMode(settings.interpolation)
    return resizing, transforms.Normalize(settings.mean, settings.std)


class Patches(torch.utils.data.Dataset):
    def __init__(self, path, name):
        self.path, self.corners = path, np.load(path.with_suffix(".npy"))
        resizing, normalise = preparation(name)
        steps = transforms.Resize(*resizing), transforms.ToTensor(), normalise
        self.prepare = transforms.Compose(steps)

    @cached_property
    def slide(self):
        """Each worker opens its own."""
        import openslide

        return openslide.OpenSlide(self.path)

    def __len__(self):
        return len(self.corners)

    def __getitem__(self, index):
        region = self.slide.read_region(self.corners[index].tolist(), 0, (256, 256))
        return self.prepare(region.convert("RGB"))


def plain_loop(device, network=None, name=RESNET):
    """As CLAM works: given the coordinates, OpenSlide patch by patch, in fp32 batches of 256."""
    network = network or network_of(name, device)
    # Python 3.14 no longer forks unasked, and every slide's workers would import torch again.
    workers = {"num_workers": 8, "multiprocessing_context": "fork" if os.name == "posix" else None}
    readers = workers | {"pin_memory": True} if device.startswith("cuda") else {}

    def work(slide):
        batches = torch.utils.data.DataLoader(Patches(slide, name), 256, **readers)
        return torch.cat([network(b.to(device, non_blocking=True)).cpu() for b in batches]).numpy()

    return work


def lazyslide(device, name, layout=torch.contiguous_format, **tuning):
    import lazyslide as zs
    from torchvision.transforms import v2

    network, (resizing, normalise) = network_of(name, device, layout), preparation(name)
    steps = v2.ToImage(), v2.Resize(*resizing), v2.ToDtype(torch.float32, scale=True), normalise
    options = {"transform": v2.Compose(steps), "device": device, "return_features": True, **tuning}

    def work(slide):
        wsi = zs.open_wsi(slide)
        zs.pp.find_tissues(wsi)
        zs.pp.tile_tissues(wsi, 256, mpp=0.5)
        return zs.tl.feature_extraction(wsi, network, model_name="encoder", **options)

    return work


def tuned_lazyslide(device, name, **more):
    """A CPU without bf16 would emulate it, which is far slower than fp32."""
    half = device != "cpu" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return lazyslide(device, name, amp=half, autocast_dtype=torch.bfloat16, batch_size=8, **more)


CONTENDERS = {
    "plain loop": plain_loop,
    "LazySlide": lazyslide,
    "LazySlide, tuned": tuned_lazyslide,
    "LazySlide, channels-last": partial(tuned_lazyslide, layout=torch.channels_last),
    "TPMIL, public operators": partial(ours, precision="auto", fused=False),
    "TPMIL": partial(ours, precision="auto"),
    "TPMIL, int8": partial(ours, precision="int8"),
}
ONLY_FOR_RESNET = "LazySlide, channels-last", "TPMIL, public operators"

if __name__ == "__main__":
    name, path, device, encoder, least_seconds = sys.argv[1:]
    with torch.no_grad():
        work = CONTENDERS[name](device, name=ENCODERS[encoder])
        work(Path(path).with_stem("tiny"))  # Imports, and setting up kernels, are not timed.
        start, cpu_start, passes = time.perf_counter(), time.process_time(), 0
        # A shared machine slows for seconds at a time, so a quick contender repeats the slide.
        while (seconds := time.perf_counter() - start) < float(least_seconds):
            features, passes = work(Path(path)), passes + 1
    times = np.array([seconds, time.process_time() - cpu_start]) / passes
    np.savez(Path(path).with_name(f"{name}.npz"), features, times)
