"""What each stage gives at its present version. If one fails, raise that version and update it."""

from pathlib import Path

import pytest
import torch

from tests.drawing import draw, write_slide
from tpmil import versions
from tpmil.analysis.scoring import analyse_bag
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import Extraction
from tpmil.features.files import read_bag
from tpmil.model.checkpoint import read_checkpoint
from tpmil.slides.grid import find_patches
from tpmil.slides.slide import open_slide

FORMATS = Path(__file__).parent / "formats"


def test_tissue_detection(tmp_path):
    colours = (226, 150, 190), (236, 226, 236), (90, 170, 150), (20, 20, 20)
    blobs = [(0.14 + 0.24 * n, 0.5, 0.3, colour) for n, colour in enumerate(colours)]
    path = write_slide(tmp_path / "a.tiff", draw((3072, 1024), blobs=blobs), compression="zlib")
    with open_slide(path) as slide:
        grid = find_patches(slide, 0.5, 64).grid
    assert (versions.TISSUE, len(grid), grid.coords.sum()) == (2, 258, 418368)


def test_encoding():
    with open_slide(FORMATS / "slide.tiff", mpp=0.5) as slide:
        features = Extraction(slide, Encoder(precision="fp32", device="cpu")).run().features
    assert versions.ENCODING == 1
    torch.testing.assert_close(
        features, read_bag(FORMATS / "slide-features-1.h5").features, atol=1e-4, rtol=0
    )


def test_scoring():
    model = read_checkpoint(FORMATS / "checkpoint-1.safetensors")
    analysis = analyse_bag(read_bag(FORMATS / "features-1.h5"), model)
    total = sum(abs(value).sum() for value in vars(analysis).values() if hasattr(value, "sum"))
    assert (versions.SCORING, total) == (3, pytest.approx(13.2495, 1e-4))
