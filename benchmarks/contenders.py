"""Ways from a slide file to ResNet-50 features, each run in a process of its own by extraction.py.

    python benchmarks/contenders.py NAME SLIDE DEVICE

Each loads its network, and returns the work to be timed on a slide. They import what they need
themselves, because LazySlide's environment has no TPMIL.
"""

import os
import sys
import time
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import timm
import torch
from torchvision import transforms

# A shared machine slows for seconds at a time, so a quick contender does the slide several times.
LEAST_SECONDS = 60
NORMALISE = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)


def ours(device, precision, fused=True):
    from tpmil.features.encoder import Encoder
    from tpmil.features.extraction import Extraction
    from tpmil.slides.slide import open_slide

    encoder = Encoder(device=device, precision=precision)
    if not fused:  # To show what torch's private operators are worth.
        encoder.steps = []

    def work(slide):
        bag = Extraction(open_slide(slide), encoder).run()
        assert slide.stem == "tiny" or precision in ("auto", bag.precision), "int8 stepped back"
        return bag.features.numpy()

    return work


def resnet(device, layout=torch.contiguous_format):
    """To `layer3` and averaged."""
    network = timm.create_model("resnet50.tv_in1k", True, features_only=True, out_indices=[3])
    network.eval().requires_grad_(False).to(device, memory_format=layout)
    return lambda pixels: network(pixels)[0].float().mean((2, 3))


class Patches(torch.utils.data.Dataset):
    prepare = transforms.Compose([transforms.Resize(224), transforms.ToTensor(), NORMALISE])

    def __init__(self, path):
        self.path, self.corners = path, np.load(path.with_suffix(".npy"))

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


def plain_loop(device, network=None):
    """As CLAM works: given the coordinates, OpenSlide patch by patch, in fp32 batches of 256."""
    network = network or resnet(device)
    # Python 3.14 no longer forks unasked, and every slide's workers would import torch again.
    workers = {"num_workers": 8, "multiprocessing_context": "fork" if os.name == "posix" else None}
    readers = workers | {"pin_memory": True} if device.startswith("cuda") else {}

    def work(slide):
        batches = torch.utils.data.DataLoader(Patches(slide), 256, **readers)
        return torch.cat([network(b.to(device, non_blocking=True)).cpu() for b in batches]).numpy()

    return work


def lazyslide(device, layout=torch.contiguous_format, **tuning):
    import lazyslide as zs
    from torchvision.transforms import v2

    network = resnet(device, layout)
    steps = v2.ToImage(), v2.Resize(224), v2.ToDtype(torch.float32, scale=True), NORMALISE
    options = {"transform": v2.Compose(steps), "device": device, "return_features": True, **tuning}

    def work(slide):
        wsi = zs.open_wsi(slide)
        zs.pp.find_tissues(wsi)
        zs.pp.tile_tissues(wsi, 256, mpp=0.5)
        return zs.tl.feature_extraction(wsi, network, model_name="resnet50", **options)

    return work


TUNED = {"amp": True, "autocast_dtype": torch.bfloat16, "batch_size": 8}
CONTENDERS = {
    "plain loop": plain_loop,
    "LazySlide": lazyslide,
    "LazySlide, tuned": partial(lazyslide, **TUNED),
    "LazySlide, channels-last": partial(lazyslide, layout=torch.channels_last, **TUNED),
    "TPMIL, public operators": partial(ours, precision="auto", fused=False),
    "TPMIL": partial(ours, precision="auto"),
    "TPMIL, int8": partial(ours, precision="int8"),
}

if __name__ == "__main__":
    name, path, device = sys.argv[1:]
    with torch.no_grad():
        work = CONTENDERS[name](device)
        work(Path(path).with_stem("tiny"))  # Imports, and setting up kernels, are not timed.
        start, passes = time.perf_counter(), 0
        while (seconds := time.perf_counter() - start) < LEAST_SECONDS:
            features, passes = work(Path(path)), passes + 1
    np.savez(Path(path).with_name(f"{name}.npz"), features, seconds / passes)
