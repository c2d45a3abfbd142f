"""A stained section, any part of which can be painted at full resolution.

Densities of haematoxylin, eosin and haemoglobin are layered, then turned into light by the
Beer-Lambert law. Everything random is drawn once, so that parts painted apart join exactly.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from tpmil.demo.anatomy import ADENOCARCINOMA, SMALL_CELL, SQUAMOUS, Anatomy
from tpmil.demo.cells import collagen, normal_cells, tumour_cells
from tpmil.demo.fields import STEP, Array, nearest, noise, ramp
from tpmil.demo.sprites import sprites

# Rows are red, green and blue light; columns are the three stains.
ABSORBANCE = np.array([[0.88, 0.12, 0.16], [1.18, 0.98, 1.35], [0.52, 0.43, 0.98]], np.float32)
GLASS = 244
# Haematoxylin and eosin in the cytoplasm of each tumour, and the eosin of its cell borders.
CYTOPLASM = {
    ADENOCARCINOMA: (0.21, 0.40, 0.13),
    SQUAMOUS: (0.19, 0.54, -0.24),
    SMALL_CELL: (0.27, 0.30, -0.10),
}
# The density (120 is average) and width of each kind of strand in stroma, in drawing order.
STRANDS = ((150, 5), (60, 3), (195, 2), (25, 2), (215, 1), (0, 1))
MARGIN = 48  # wider than any cell, so that those beyond a part's edge still reach into it
GRIT = 701  # the period of the finest noise


class Section:
    def __init__(self, rng: Generator, lung: Anatomy) -> None:
        self._lung = lung
        self._absorbance = ABSORBANCE * rng.uniform(0.9, 1.1, 3) * rng.uniform(0.95, 1.05, (3, 3))
        self._mottle = noise(rng, lung.air.shape, 600, 90, 24)
        self._fine, self._coarse = (_grit(rng, radius) for radius in (0.9, 2.6))
        self._fibres = collagen(rng, lung)
        self._fibre_tones = rng.integers(len(STRANDS), size=len(self._fibres))
        tumour = tumour_cells(rng, lung)
        self._cells = normal_cells(rng, lung) + tumour
        self._nuclei = np.concatenate([np.empty((0, 2), int), *(c.centres for c in tumour)])
        self._cell_tones = rng.standard_normal(len(self._nuclei), np.float32)

    def paint(self, left: int, top: int, width: int, height: int) -> Array:
        """A part of the section in RGB. It may reach beyond the slide."""
        x, y = (left - MARGIN) // STEP * STEP, (top - MARGIN) // STEP * STEP
        part = _Part(x, y, *((side + 2 * MARGIN) // STEP * STEP + STEP for side in (width, height)))
        if not part.crop(self._lung.tissue).any():
            return np.full((height, width, 3), GLASS, np.uint8)
        stains = self._ground(part)
        self._stamp_cells(stains, part)
        stains = stains[top - y - 4 : top - y + height + 4, left - x - 4 : left - x + width + 4]
        light = cv2.convertScaleAbs(cv2.exp(cv2.transform(stains, -self._absorbance)), alpha=GLASS)
        return cv2.GaussianBlur(light, (3, 3), 0.62)[4:-4, 4:-4]

    def _ground(self, part: "_Part") -> Array:
        """Everything but the nuclei and free cells."""
        lung = self._lung
        fine, coarse = part.repeat(self._fine), part.repeat(self._coarse)
        mottle, fibrosis = part.crop(self._mottle), part.crop(lung.fibrosis)
        muscle = ramp(part.crop(lung.vessel), -34, -22) + ramp(part.crop(lung.airway), -64, -54) / 2
        loose = 1 - 0.6 * part.crop(lung.lymphoid) - 0.2 * part.crop(lung.tumour).astype("f4")
        eosin = part.enlarge((0.44 + 0.07 * fibrosis + 0.08 * mottle + 0.26 * muscle) * loose)
        eosin *= self._weave(part) + 0.07 * coarse
        haematoxylin = part.enlarge(0.12 - 0.06 * fibrosis + 0.06 * muscle + 0.2 * (1 - loose))
        air = part.enlarge(part.crop(lung.air)) + 0.7 * coarse

        if part.crop(lung.airway).max() > -40:
            lining = ramp(part.enlarge(part.crop(lung.airway)), -35, -33)
            eosin += lining * (0.52 + 0.05 * coarse + 0.3 * ramp(air, -7, -3) - eosin)
        if part.crop(lung.nest).max() > -4 and part.holds(self._nuclei).any():
            cover = ramp(part.enlarge(part.crop(lung.nest)) + 0.5 * coarse, -1, 1)
            blue, pink = self._cytoplasm(part, coarse)
            haematoxylin += cover * (blue - haematoxylin)
            eosin += cover * (pink - eosin)

        # Stain gathers on a free surface, and glands hold wisps of mucin.
        solid = ramp(air, 0.8, -0.8) * (1 + 0.09 * fine + 0.25 * ramp(air, -4, -1))
        haematoxylin, eosin = haematoxylin * solid, eosin * solid
        if lung.label == ADENOCARCINOMA:
            lumen = ramp(part.crop(lung.air), 2, 7) * part.crop(lung.tumour)
            mucin = part.enlarge(lumen * ramp(mottle, -0.2, 1.2)) * (1 + 0.3 * coarse + 0.2 * fine)
            haematoxylin, eosin = haematoxylin + 0.08 * mucin, eosin + 0.11 * mucin
        return cv2.merge([haematoxylin, eosin, np.zeros_like(solid)])

    def _weave(self, part: "_Part") -> Array:
        """Around 1: higher on bundles of collagen and lower in the clefts between them."""
        canvas = np.full((part.height, part.width), 120, np.uint8)
        near = part.holds(self._fibres[:, 6])
        paths = np.rint((self._fibres[near] - (part.x, part.y)) * 8).astype(np.int32)
        for tone, (grey, width) in enumerate(STRANDS):
            chosen = list(paths[self._fibre_tones[near] == tone])
            cv2.polylines(canvas, chosen, False, grey, width, shift=3)
        return cv2.GaussianBlur(canvas, (5, 5), 0.8).astype(np.float32) / 120

    def _cytoplasm(self, part: "_Part", coarse: Array) -> tuple[Array, Array]:
        """Haematoxylin and eosin in tumour cells, which own what is nearest their nuclei."""
        lung = self._lung
        blue, pink, border_stain = CYTOPLASM[lung.label]
        near = part.holds(self._nuclei)
        owner = nearest(coarse.shape, *(self._nuclei[near] - (part.x, part.y)).T)
        tone = self._cell_tones[near].take(owner)
        border = cv2.morphologyEx(tone, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
        shade = 1 + 0.14 * tone + 0.1 * coarse + 0.08 * part.enlarge(part.crop(self._mottle))
        maturity = part.enlarge(ramp(part.crop(lung.nest), 10, 80))
        haematoxylin = blue * (1.35 - 0.75 * maturity) * shade
        eosin = pink * shade + np.float32(border_stain) * border
        if part.crop(lung.pearl).max() > -30:
            pearl = part.enlarge(part.crop(lung.pearl))
            keratin = ramp(pearl, -24, -4)
            layers = np.sin(0.8 * pearl + 0.6 * coarse + 1.5 * np.sin(0.27 * pearl) + 0.4 * tone)
            eosin += keratin * (0.72 + 0.18 * ramp(pearl, -5, 15) + 0.24 * layers - eosin)
            haematoxylin *= 1 - 0.5 * keratin
        return haematoxylin, eosin

    def _stamp_cells(self, stains: Array, part: "_Part") -> None:
        for cells in self._cells:
            kept, added = sprites(cells.kind)
            side = kept.shape[1]
            near = part.holds(cells.centres, inset=side // 2)
            corners = cells.centres[near] - (part.x, part.y) - side // 2
            for (x, y), picture in zip(corners.tolist(), cells.pictures[near], strict=True):
                under = stains[y : y + side, x : x + side]
                under *= kept[picture]
                under += added[picture]


@dataclass(frozen=True)
class _Part:
    """A rectangle of the slide, whose edges lie on the grid of the maps."""

    x: int
    y: int
    width: int
    height: int

    def crop(self, values: Array) -> Array:
        rows = np.arange(self.y // STEP, (self.y + self.height) // STEP)
        columns = np.arange(self.x // STEP, (self.x + self.width) // STEP)
        return values.take(rows, 0, mode="clip").take(columns, 1, mode="clip")

    def enlarge(self, cropped: Array) -> Array:
        return cv2.resize(cropped, (self.width, self.height))

    def repeat(self, grit: Array) -> Array:
        rows = grit.take(np.arange(self.y, self.y + self.height), 0, mode="wrap")
        return rows.take(np.arange(self.x, self.x + self.width) % GRIT, 1)

    def holds(self, points: Array, inset: int = 0) -> Array:
        x, y = points[:, 0] - self.x, points[:, 1] - self.y
        return (x >= inset) & (x < self.width - inset) & (y >= inset) & (y < self.height - inset)


def _grit(rng: Generator, radius: float) -> Array:
    grit = gaussian_filter(rng.standard_normal((GRIT, GRIT), np.float32), radius, mode="wrap")
    return grit / grit.std()
