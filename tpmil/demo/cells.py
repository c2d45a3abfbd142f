"""Which cells and fibres lie where."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tpmil.demo import sprites
from tpmil.demo.anatomy import ADENOCARCINOMA, SMALL_CELL, SQUAMOUS, Anatomy
from tpmil.demo.fields import Array, at, line_up, noise, ramp, scatter


@dataclass(frozen=True)
class Cells:
    kind: sprites.Kind
    centres: Array  # [N, 2]
    pictures: Array  # [N], which of the kind's sprites


def normal_cells(rng: Generator, lung: Anatomy) -> list[Cells]:
    """The cells of alveoli, stroma, vessels and airways, in the order in which to draw them."""
    lining = lung.airway > -34
    stroma = (lung.air < -3) & (lung.nest < -3) & ~lining
    fibrous = stroma * lung.fibrosis
    wall: Array = stroma - fibrous
    patchy = noise(rng, stroma.shape, 420, 130)
    reactive = lung.tumour.astype(np.float32)
    inflamed = stroma * (0.012 + 0.07 * reactive + lung.lymphoid**2) + 0.22 * fibrous * ramp(
        patchy, 0.2, 2
    )
    alveolar = lung.tissue & (lung.air > 9) & (lung.fibrosis < 0.5)
    blood = (lung.vessel > 5) * ramp(patchy, 1.2, -0.6) + wall * (0.1 - 0.05 * patchy)
    spindly = fibrous * (0.36 + 0.15 * patchy + 0.4 * reactive) + 0.2 * wall
    sooty = fibrous * ~lung.tumour * ramp(patchy, -1.6, -3.2)
    return [
        _place(rng, lung, sprites.RED_CELL, scatter(rng, blood, 9, 0.3)),
        _place(rng, lung, sprites.FIBROBLAST, scatter(rng, spindly, 27, 0.4)),
        _place(rng, lung, sprites.FIBROBLAST, line_up(rng, lung.vessel > -3, 36)),
        _place(rng, lung, sprites.PNEUMOCYTE, scatter(rng, 0.6 * wall, 19, 0.3)),
        _place(rng, lung, sprites.MACROPHAGE, scatter(rng, 0.09 * patchy * alveolar, 36, 0.4)),
        _place(rng, lung, sprites.LYMPHOCYTE, scatter(rng, inflamed, 11.5)),
        _place(rng, lung, sprites.CILIATED, line_up(rng, lung.airway > -22, 8), upright=True),
        _place(rng, lung, sprites.SOOT, scatter(rng, sooty, 8, 0.6)),
    ]


def tumour_cells(rng: Generator, lung: Anatomy) -> list[Cells]:
    solid = (lung.air < -5) & (lung.pearl < -16)

    def row(depth: float, spacing: float) -> Array:
        points = line_up(rng, lung.nest > depth, spacing)
        return points[at(solid, points)]

    if lung.label == ADENOCARCINOMA:
        return [
            _place(rng, lung, sprites.COLUMNAR, scatter(rng, solid & (lung.nest > 70), 19)),
            _place(rng, lung, sprites.COLUMNAR, row(19, 70), upright=True),
            _place(rng, lung, sprites.COLUMNAR, row(9, 15), upright=True),
        ]
    if lung.label == SQUAMOUS:
        crowding = solid * (lung.nest > 19) * (1 - 0.4 * ramp(lung.nest, 40, 90))
        return [
            _place(rng, lung, sprites.PRICKLE, scatter(rng, crowding, 25, 0.17)),
            _place(rng, lung, sprites.BASAL, row(7, 15.5), upright=True),
            _place(rng, lung, sprites.FIBROBLAST, line_up(rng, lung.pearl > -7, 42)),
        ]
    if lung.label == SMALL_CELL:
        return [_place(rng, lung, sprites.OAT, scatter(rng, solid & (lung.nest > 4), 15, 0.2))]
    return []


def collagen(rng: Generator, lung: Anatomy) -> Array:
    """Wavy fibres that follow the grain, as paths [N, 12, 2]."""
    here = scatter(rng, (lung.air < 0) & (lung.nest < 0), 13, 0.4)
    heading = at(lung.grain, here) + np.pi * rng.integers(2, size=len(here))
    phase = rng.uniform(0, 2 * np.pi, len(here))
    path = []
    for step in range(12):
        path.append(here.astype(np.float32))
        heading = heading + 0.4 * np.sin(2 * (at(lung.grain, here) - heading))
        wavy = heading + 0.4 * np.sin(phase + 1.1 * step)
        here = here + 4.5 * np.stack([np.cos(wavy), np.sin(wavy)], -1)
    return np.stack(path, 1)


def _place(
    rng: Generator, lung: Anatomy, kind: sprites.Kind, centres: Array, upright: bool = False
) -> Cells:
    """Turn each cell along the grain, or across it if it stands upright on a membrane."""
    turns = (
        at(lung.grain, centres) / np.pi + upright / 2 + rng.normal(0, kind.disorder, len(centres))
    )
    angles = np.rint(turns * sprites.ANGLES).astype(int) % sprites.ANGLES
    variants = rng.integers(sprites.VARIANTS, size=len(centres))
    return Cells(kind, np.rint(centres).astype(int), angles * sprites.VARIANTS + variants)
