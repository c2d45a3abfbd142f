"""Draw synthetic lung slides with their true masks, singly or as a labelled cohort."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tpmil.demo.anatomy import plan_anatomy
from tpmil.demo.fields import MPP, STEP, Array
from tpmil.demo.masks import DOWNSAMPLE, NORMAL, SUBTYPES, save_mask
from tpmil.demo.scanner import scan
from tpmil.demo.section import Section
from tpmil.errors import TPMILError
from tpmil.files import replacing

SIZE = (6144, 4608)
_HEADER = "slide_id,case_id,label"
_DEMO_SHEET = re.compile(rf"{_HEADER}\n(synthetic-\d+-\d+,[^,\n]*,[^,\n]*\n)*")


def draw_slide(
    path: Path,
    label: str,
    seed: int | Sequence[int],
    *,
    size: tuple[int, int] = SIZE,
    mpp: float = MPP,
    tumour_share: float | None = None,
) -> Array:
    """Write a slide of a subtype, or of normal lung, and return its mask.

    `size` is the width and height at 0.5 µm/px: another `mpp` scans the same tissue with more or
    fewer pixels. `tumour_share` is a fraction of the tissue, by default from 0.2 to 0.7 at random.
    """
    _check([label], seed, size)
    if not 0.1 <= mpp <= 1:
        raise TPMILError(f"Demo slides are drawn at 0.1 to 1 µm/px, not at {mpp}.")
    if tumour_share is not None and not 0 < tumour_share <= 1:
        raise TPMILError(f"The tumour share must be above 0 and at most 1, not {tumour_share}.")
    rng, staining = np.random.default_rng(seed).spawn(2)
    share = rng.uniform(0.2, 0.7)
    lung = plan_anatomy(rng, (size[1] // STEP, size[0] // STEP), label, tumour_share or share)
    scan(Section(staining, lung), Path(path), size, mpp)

    mask = lung.tissue.astype(np.uint8)
    if label != NORMAL:
        mask[lung.tumour] = 2 + SUBTYPES.index(label)
    stride = DOWNSAMPLE // STEP
    return mask[stride // 2 :: stride, stride // 2 :: stride].copy()


def draw_cohort(
    folder: Path,
    *,
    count: int = 24,
    seed: int = 0,
    labels: Sequence[str] = SUBTYPES[:2],
    size: tuple[int, int] = SIZE,
) -> Iterator[Path]:
    """Fill `slides/` and `masks/`, yielding each slide's path, and write `labels.csv` last."""
    _check(labels, seed, size)
    if count < 1 or not labels:
        raise TPMILError("A demo cohort needs at least one slide and one label.")
    sheet = Path(folder, "labels.csv")
    if sheet.exists() and not _DEMO_SHEET.fullmatch(sheet.read_text("utf-8", errors="replace")):
        raise TPMILError(
            f"{sheet} is not a demo cohort's and would be lost. Choose another folder."
        )
    cohort = [(f"synthetic-{seed}-{n:02d}", labels[n % len(labels)]) for n in range(count)]

    def draw(number: int) -> Path:
        name, label = cohort[number]
        path = Path(folder, "slides", f"{name}.tiff")
        mask = draw_slide(path, label, (seed, number), size=size)
        save_mask(mask, Path(folder, "masks", f"{name}.png"))
        return path

    # Stamping cells holds the interpreter lock, so more threads would only cost memory.
    with ThreadPoolExecutor(min(3, os.cpu_count() or 1)) as pool:
        yield from pool.map(draw, range(count))
    rows = [_HEADER, *(f"{name},{name},{label}" for name, label in cohort)]
    with replacing(sheet) as draft:
        draft.write_text("\n".join(rows) + "\n", "utf-8")


def _check(labels: Sequence[str], seed: int | Sequence[int], size: tuple[int, int]) -> None:
    for label in labels:
        if label not in (*SUBTYPES, NORMAL):
            raise TPMILError(f"Cannot draw {label!r}. Choose {', '.join(SUBTYPES)} or {NORMAL}.")
    if np.min(seed) < 0:
        raise TPMILError("The seed must be 0 or more.")
    if min(size) < 256:
        raise TPMILError(f"A demo slide is at least 256 px each way, not {size[0]} × {size[1]}.")
