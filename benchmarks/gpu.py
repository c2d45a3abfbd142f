"""Check a GPU against the CPU, and time it beside a plain loop. Nothing is downloaded.

    python -m benchmarks.gpu [--device DEVICE] [--seed N]

It ends with status 1 if the two disagree. The encoders have random weights.
"""

import argparse
import secrets
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

import tpmil
from benchmarks import gpu_agreement as agreement
from benchmarks.contenders import plain_loop
from benchmarks.large_slides import TILE, tissue_block, write_large_slide
from benchmarks.random_weights import untrained, write_random_weights
from tpmil.features.devices import choose_device, core_count, describe
from tpmil.features.recipe import DEFAULT_ENCODER
from tpmil.processes import SPAWN

ENCODERS = {"ResNet-50": DEFAULT_ENCODER, "ViT-L": "uni"}
LEAST_SECONDS = 15


def differences(folder, weights, device, seed):
    # A GPU's slides fill several batches. A CPU would take minutes over those.
    size = (3072, 2304) if device == "cpu" else (6144, 4608)
    small = agreement.draw_slides(folder, seed, (1024, 768))
    large = agreement.draw_slides(folder, seed + 1, size)
    exact = {}
    for title, slides in ("ResNet-50", large), ("ViT-L", small):
        options = {"encoder": ENCODERS[title], "weights": weights[title], "folder": folder}
        exact[title] = agreement.extracted(slides, device="cpu", precision="fp32", **options)
        yield from agreement.compare_features(title, slides, exact[title], device=device, **options)
    cohort = agreement.write_cohort(exact["ResNet-50"], folder, np.random.default_rng(seed))
    difference, run = agreement.compare_training(cohort, folder, device)
    yield difference
    unseen = agreement.draw_slides(folder, seed + 2, (2048, 1536))
    yield agreement.compare_probabilities(unseen, run, folder, weights["ResNet-50"], device)


def write_slides(folder, seed, sizes):
    """Slides of so many patches, half of whose area is tissue, with the corners beside each."""
    block, paths = tissue_block(folder, seed), []
    for number, patches in enumerate(sizes):
        path, side = folder / f"timed-{number}.tiff", TILE * round((2 * patches) ** 0.5)
        # Each differs from the last, or its features would be found and not made.
        corners = write_large_slide(path, np.roll(block, number, 0), (side, side), patches)
        np.save(path.with_suffix(".npy"), corners)
        paths.append(path)
    return paths


def rates_of_tpmil(encoder, weights, device, first, slides):
    """`tpmil extract` on all the slides: finding the tissue and writing the files are timed."""

    def extract(paths):
        options = {"encoder": encoder, "weights": weights, "device": device}
        table, _ = agreement.afresh(tpmil.extract, paths, folder=first.parent, **options)
        return table.patches.sum()

    return timed(extract, [first], [slides])


@torch.no_grad()
def rates_of_plain_loop(encoder, weights, device, first, slides):
    """Slide by slide. It is given the coordinates, and writes nothing."""
    with torch.device("meta"):
        network = untrained(encoder).eval()
    network.load_state_dict(load_file(weights, device), assign=True)
    if encoder == DEFAULT_ENCODER:
        network.layer4 = torch.nn.Identity()
    work = plain_loop(device, network)
    return timed(lambda slide: len(work(slide)), first, slides)


def timed(encode, first, inputs):
    """Patches a second in each pass. The `first` loads the network and sets up its kernels."""
    encode(first)
    rates, end = [], time.perf_counter() + LEAST_SECONDS
    for each in cycle(inputs):
        start = time.perf_counter()
        rates.append(encode(each) / (time.perf_counter() - start))
        if time.perf_counter() > end:
            break
    return rates


def speeds(folder, weights, device, seed):
    sizes = [4, 16, 16] if device == "cpu" else [1000] + [10_000] * 6
    first, *slides = write_slides(folder, seed, sizes)
    for title, encoder in ENCODERS.items():
        row, arguments = {"encoder": title}, (encoder, weights[title], device, first, slides)
        for name, contender in ("plain loop", rates_of_plain_loop), ("TPMIL", rates_of_tpmil):
            # In a process of its own, so that neither inherits the other's memory or threads.
            with ProcessPoolExecutor(1, SPAWN) as process:
                rates = process.submit(contender, *arguments).result()
            print(f"{title}, {name}: {', '.join(f'{rate:.1f}' for rate in rates)}", flush=True)
            row[name] = np.median(rates)
        yield row | {"ratio": row["TPMIL"] / row["plain loop"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda", help="by default cuda")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    try:
        device, seed, agreed = choose_device(options.device), options.seed, True
    except tpmil.TPMILError as error:
        parser.error(str(error))
    print(f"{describe(device)}, {core_count()} cores, torch {torch.__version__}, seed {seed}")
    torch.manual_seed(seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        weights = {
            title: write_random_weights(encoder, folder / f"{encoder}.safetensors")
            for title, encoder in ENCODERS.items()
        }
        print(f"\n{'Against the CPU in fp32':<50}{'Differs by':>10}{'Limit':>8}")
        for each in differences(folder, weights, str(device), seed):
            verdict = "agrees" if each.agrees else "DISAGREES"
            print(f"{each.what:<50}{each.size:>10.5f}{each.limit:>8}  {verdict}", flush=True)
            agreed &= each.agrees
        print("\nPatches a second, from slide to features")
        table = pd.DataFrame(speeds(folder, weights, str(device), seed))
    print(f"\nMedians\n{table.round(1).to_string(index=False)}")
    sys.exit(not agreed)


if __name__ == "__main__":
    main()
