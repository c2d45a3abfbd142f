"""One reader against sixteen, on a disk that takes 2 ms longer over each read.

python -m benchmarks.readers
"""

import os
import secrets
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np

from benchmarks.large_slides import TILE, tissue_block, write_large_slide
from benchmarks.measuring import scratch
from tpmil.features.devices import core_count
from tpmil.slides.coordinates import Box
from tpmil.slides.slide import open_slide

LATENCY, READERS, PATCHES = 0.002, 16, 2048


def rate(path, corners, readers):
    def read(batch):
        for x, y in batch.tolist():
            slide.read(Box(x, y, TILE, TILE), (TILE, TILE))

    with open_slide(path) as slide, ThreadPoolExecutor(readers) as pool:
        start = time.perf_counter()
        list(pool.map(read, np.array_split(corners, READERS)))
        return len(corners) / (time.perf_counter() - start)


def main():
    def slow_read(*arguments, read=os.pread):
        time.sleep(LATENCY)
        return read(*arguments)

    with scratch() as root, patch("os.pread", slow_read):
        path, block = root / "a.tiff", tissue_block(root, secrets.randbelow(10**6))
        corners = write_large_slide(path, block, (16384, 16384), PATCHES)
        rounds = [(rate(path, corners, 1), rate(path, corners, READERS)) for _ in range(3)]
    one, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"Patches a second on {core_count()} cores, medians of {len(rounds)}")
    print(f"1 reader: {one:.0f}. {READERS} readers: {many:.0f}, which is {many / one:.1f}×.")


if __name__ == "__main__":
    main()
