"""Finding pen marks, and anything else that is too dark to see through.

Colour on the overview only raises the suspicion, since trichrome and Pap stains are as blue and
green as any pen. Close up, a stain lies in cells and fibres with gaps between them, while ink is
a film on the coverslip, out of focus, that covers the gaps too.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tpmil.slides.coordinates import Box, from_scan
from tpmil.slides.masks import (
    Mask,
    Planes,
    blur,
    close,
    extremes,
    grow,
    near,
    pieces,
    shrink,
    texture,
)
from tpmil.slides.readers.reader import Pixels
from tpmil.slides.slide import Slide
from tpmil.subsets import every_nth

_STROKE_LENGTH = 6  # In widths.
_EXPECTED_STROKE_LENGTH = 4
_CLOSE_UPS = 7
_CLOSE_UP_SIDE = 64  # Level-0 pixels.
_MAX_MARKS = 30
_MAX_STAINS = 8
_CELLS_MPP = 2.0  # The scale at which cells are looked for.
_CELLS_SIDE = 32  # Pixels at that scale.
_LONGEST_FADE = 48  # Pixels of the overview, from where the mark is plain.


@dataclass(frozen=True)
class _Mark:
    """A connected piece of the overview, as a `mask` of its `window`, measured in its pixels."""

    window: tuple[slice, slice]
    mask: Mask
    width: float
    mean_depth: float
    downsample: float
    spine: NDArray[np.int64]
    """A few level-0 points that are spread along its middle."""


def find_ink(slide: Slide, colours: Planes, density: Planes) -> tuple[Mask, Mask]:
    """The ink, and the tissue that only has its colours.

    `colours` and their optical `density` cover the slide's bounds.
    """
    red, green, blue = (plane.astype(np.int16) for plane in colours)
    low, high = extremes(density)
    brightest = extremes(colours)[1]
    # No mixture of haematoxylin and eosin lets much more green through than red.
    blue_or_green = (green - red > 28) | (green - red > 12) & (blue - green < 10)
    navy = (blue - red > 80) & (red < 90) & (red - green < 8)
    brown = (red - green > 8) & (green - blue > 4)
    black = (brightest < 50) | (brightest < 140) & (low > 0.7 * high) & ~brown
    ink = _solid(blue_or_green | navy | black)

    # H&E and DAB have these colours too, so they count only beside ink or in the shape of a mark.
    bluish = (green - red > 12) | (blue - red > 70) & (red - green < 8)
    blood_red = (red - green > 80) & (3 * (blue - green) < red - green)
    orange_or_violet = (red - blue > 130) | (blue - green > 140) & (blue > red)
    grey = (low > 0.25) & (low > 0.75 * high)
    stain = np.zeros_like(ink)
    if ink.any() or shrink(grey, 2).any():
        pale_blue = (green - red > 4) & (blue - green > 8)
        dusky = grey | (low > 0.7) & (low > 0.55 * high)
        faded = _solid(pale_blue | dusky & ~brown)
        if _shows_cells(slide):
            # Dense marks are judged first, or a pen and the stain that it crosses would be one.
            dense = _thick(ink & (high > 1.2))
            pen = dense & ~_with_cells(slide, dense, colours)
            # Red and green stains, or brown and blue ones, add up to grey from afar.
            suspects = ink | faded | _solid(bluish | grey)
            stain = _with_cells(slide, suspects & ~near(pen, 5), colours)
        ink &= ~stain
        ink |= grow(shrink(ink, 1), 8) & (bluish | _solid(brightest < 95)) & ~stain
        ink |= _faded_stretches(ink, faded & ~stain, gap=5)

    clear = high < 0.1
    marks = _pen_shaped(slide, (bluish | blood_red | orange_or_violet) & ~stain, clear)
    if (marks & blood_red).any():
        # Thin red ink is close to eosin, so it is looked for only once a red pen has been seen.
        pale_red = (red - green > 30) & (2 * density[2] > density[0] + density[1]) & ~brown
        pale_red = close(_solid(pale_red), 3)
        marks |= _pen_shaped(slide, pale_red, clear, expected=True)
        marks |= _faded_stretches(marks, pale_red, gap=16)
    # Black ink is brown where it is thin, though duller than DAB.
    sepia = (red >= green) & (green - blue > 4) & (low > 0.6 * high) & ~clear
    ink |= marks | _pen_shaped(slide, sepia & ~stain, clear | ink)
    # A mark fades over its last pixels, through colours that stains have too.
    return grow(close(ink, 2), 2), stain


def _solid(mask: Mask) -> Mask:
    """Without specks, such as pigment or a clump of nuclei."""
    return mask & grow(blur(mask.astype(np.float32), 5) > 0.55, 2)


def _thick(mask: Mask) -> Mask:
    """Without what is thinner than a pen."""
    return grow(shrink(mask, 2), 2)


def _faded_stretches(ink: Mask, faded: Mask, gap: int) -> Mask:
    """Where a pen ran dry. Tissue of the same colour goes on further from the mark."""
    marks = shrink(ink, 2)
    faded = faded & ~ink
    return pieces(faded, near(marks, gap)) & ~pieces(faded, ~near(marks, _LONGEST_FADE))


def _with_cells(slide: Slide, suspects: Mask, colours: Planes) -> Mask:
    """The pieces of `suspects` that are stained tissue.

    A smear has thousands, so only the largest are seen close up. Each of the others goes with the
    one that is nearest to it in colour.
    """
    if not suspects.any():
        return suspects
    labels, count = ndimage.label(suspects)
    largest = _largest(labels, _MAX_STAINS)
    verdicts = np.array([_has_cells(slide, mark) for mark in _marks(slide, labels, largest)])
    owners = labels[suspects] - 1
    sums = [np.bincount(owners, plane[suspects], count) for plane in colours]
    means = np.column_stack(sums) / np.bincount(owners)[:, None]
    nearest = np.linalg.norm(means[:, None] - means[largest], axis=2).argmin(axis=1)
    found = np.zeros_like(suspects)
    found[suspects] = verdicts[nearest][owners]
    return found


def _pen_shaped(slide: Slide, suspects: Mask, glass: Mask, expected: bool = False) -> Mask:
    """The suspects without cells that lie on glass, or cross tissue in a long even stroke.

    A stroke that is `expected`, from a pen that was used elsewhere on the slide, may be shorter,
    and so thin that cells show through it.
    """
    length = _EXPECTED_STROKE_LENGTH if expected else _STROKE_LENGTH
    suspects = _thick(suspects)
    ink = np.zeros_like(suspects)
    if suspects.all() or not suspects.any():  # Either way, nothing has an outline.
        return ink
    labels, _ = ndimage.label(suspects)
    rim = suspects & ~shrink(suspects, 1)
    beside_glass = grow(glass, 5)
    for mark in _marks(slide, labels, _largest(labels, _MAX_MARKS)):
        on_glass = beside_glass[mark.window][mark.mask & rim[mark.window]].mean()
        # On glass, shape says nothing: a needle biopsy is a stroke too. Within tissue, depth falls
        # evenly from a stroke's spine, while a haemorrhage has thick parts and thin.
        is_stroke = (
            on_glass <= 1 / 2
            and mark.mask.sum() > length * mark.width**2
            and mark.mean_depth > 0.18 * mark.width
        )
        if not (is_stroke or (on_glass > 1 / 3 and _is_featureless(slide, mark))):
            continue
        if (is_stroke and expected) or not (_shows_cells(slide) and _has_cells(slide, mark)):
            ink[mark.window] |= mark.mask
    return grow(ink, 1)


def _largest(labels: NDArray[np.int32], count: int) -> NDArray[np.intp]:
    """The pieces with the most pixels, counted from 0."""
    return np.argsort(-np.bincount(labels[labels > 0])[1:])[:count]


def _marks(slide: Slide, labels: NDArray[np.int32], chosen: NDArray[np.intp]) -> Iterator[_Mark]:
    depth = cv2.distanceTransform((labels > 0).view(np.uint8), cv2.DIST_L2, 5)
    windows = ndimage.find_objects(labels)
    step = slide.bounds.width / labels.shape[1]
    for index in chosen:
        rows, columns = windows[index]
        mask = labels[rows, columns] == index + 1
        depths = depth[rows, columns].clip(max=max(labels.shape)) * mask
        width = 2 * float(depths.max())
        spine = np.argwhere(depths > width / 3) + np.add((rows.start, columns.start), 0.5)
        points = (spine[every_nth(len(spine), _CLOSE_UPS), ::-1] * step).astype(int)
        mean_depth = float(depths[mask].mean())
        yield _Mark((rows, columns), mask, width, mean_depth, step, from_scan(points, slide.bounds))


def _close_ups(slide: Slide, mark: _Mark, side: int, size: int) -> list[Pixels]:
    corners = (mark.spine - side // 2).tolist()
    return [slide.view(Box(x, y, side, side), (size, size)) for x, y in corners]


def _is_featureless(slide: Slide, mark: _Mark) -> bool:
    """Whether some of the mark has nothing under it but glass."""
    side = int(np.clip(mark.width * mark.downsample / 2, 4, _CLOSE_UP_SIDE))
    close_ups = _close_ups(slide, mark, side, side // 2)
    return bool(np.mean([np.median(texture(each).max(axis=2)) < 2 for each in close_ups]) > 0.3)


def _shows_cells(slide: Slide) -> bool:
    """Whether the scan is fine enough. With no scale, a large picture is taken for a scan."""
    return slide.mpp <= 2 * _CELLS_MPP if slide.mpp else slide.overview_downsample > 2


def _has_cells(slide: Slide, mark: _Mark) -> bool:
    side = round(_CELLS_SIDE * max(1, _CELLS_MPP / (slide.mpp or 0.5)))
    close_ups = _close_ups(slide, mark, side, _CELLS_SIDE)
    return bool(np.mean([_is_cellular(close_up) for close_up in close_ups]) > 0.5)


def _is_cellular(close_up: Pixels) -> bool:
    """Tissue shows through ink too, but with little contrast and with no clear gaps."""
    darkest = close_up.min(axis=2).astype(np.float32)
    # The median, because the edge of a mark is detail too, but only along one line.
    detail = np.median(blur(np.abs(darkest - blur(darkest, 5)), 5))
    contrast = detail / (256 - darkest.mean())
    # These are the optical densities of the clearest spots and of the whole.
    gaps, usual = np.log(250 / np.maximum([np.percentile(darkest, 98), darkest.mean()], 1))
    coloured = np.ptp(close_up, axis=2).mean() > 10  # Dust and cracks are sharp too, but grey.
    return bool(coloured and contrast > 0.04 and gaps < 0.65 * usual)
