"""Slides as large as real ones, made quickly by repeating a block of drawn tissue."""

from functools import cache

import cv2
import numpy as np
import simplejpeg
import tifffile
import torch

from tpmil.demo.cohort import draw_slide
from tpmil.features.bag import Bag
from tpmil.features.encoder import Encoder
from tpmil.features.files import write_bag
from tpmil.slides.coordinates import Box
from tpmil.slides.grid import PatchGrid
from tpmil.slides.slide import SYNTHETIC_MARK, open_slide

TILE, BLOCK, GLASS = 256, 2048, 243


def tissue_block(folder, seed, label="Squamous"):
    draw_slide(folder / "block.tiff", label, seed, tumour_share=0.5)
    with open_slide(folder / "block.tiff") as slide:
        return slide.read(Box(2048, 1280, BLOCK, BLOCK), (BLOCK, BLOCK))


def write_large_slide(path, block, size, patches):
    """A 20× slide whose tissue is an ellipse of exactly `patches` tiles. Returns their corners."""
    columns, rows = (-(-side // TILE) for side in size)
    y, x = np.mgrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
    tissue = np.zeros((rows, columns), bool)
    tissue.flat[np.hypot(x, y).argsort(axis=None)[:patches]] = True

    @cache
    def encoded(step, left, top, covered):
        small = cv2.resize(block, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        across, down = ((start + np.arange(TILE)) % len(small) for start in (left, top))
        cells = np.frombuffer(covered, bool).reshape(step, step)
        mask = cells.repeat(TILE // step, 0).repeat(TILE // step, 1)
        pixels = np.where(mask[..., None], small[np.ix_(down, across)], GLASS).astype(np.uint8)
        return simplejpeg.encode_jpeg(pixels, 75, colorsubsampling="420")

    def tiles(step, width, height):
        padded = np.pad(tissue, (0, step))
        for row in range(-(-height // TILE)):
            for column in range(-(-width // TILE)):
                cells = padded[row * step : (row + 1) * step, column * step : (column + 1) * step]
                left, top = (place * TILE % (BLOCK // step) for place in (column, row))
                yield encoded(step, left, top, cells.tobytes())

    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for step in 1, 4, 16, 64:
            width, height = size[0] // step, size[1] // step
            writer.write(
                tiles(step, width, height),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                photometric="ycbcr",
                subfiletype=int(step > 1),
                resolution=(2e4 / step,) * 2,
                resolutionunit="centimeter",
                description=SYNTHETIC_MARK,
                metadata=None,
            )
    return np.argwhere(tissue)[:, ::-1] * TILE


def write_encoded_slide(path, folder, block, size, patches):
    """Also its feature file, in `folder`. It repeats the block's features, which saves minutes."""
    corners, side, encoder = write_large_slide(path, block, size, patches), BLOCK // TILE, Encoder()
    tiles = block.reshape(side, TILE, side, TILE, 3).swapaxes(1, 2).reshape(-1, TILE, TILE, 3)
    columns, rows = torch.from_numpy(corners.T // TILE % side)
    features = encoder(tiles).view(side, side, -1)[rows, columns]
    # No two real patches are the same, and UMAP takes three times as long over ones that are.
    features += 0.02 * features.std(0) * torch.randn_like(features)
    bag = Bag(path.stem, features, PatchGrid(corners, TILE), encoder.recipe)
    write_bag(bag, folder / f"{path.stem}.h5")
    return corners
