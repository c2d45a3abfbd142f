"""Small pictures of single cells, as densities of haematoxylin, eosin and haemoglobin."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

from tpmil.demo.fields import Array, ramp

ANGLES = 12
VARIANTS = 20


@dataclass(frozen=True)
class Kind:
    """A kind of nucleus, or of free cell. Radii are in pixels."""

    length: float
    width: float
    stain: tuple[float, float, float]
    variety: float = 0.1  # of size and outline
    chromatin: float = 0.15
    clearing: float = 0.0  # how much paler the middle is than the rim
    nucleolus: float = 0.0
    disorder: float = 0.06  # how far it turns from the grain, in half turns
    body: float = 0.0  # the radius of a free cell's own cytoplasm


LYMPHOCYTE = Kind(5.4, 4.9, (1.45, 0.3, 0), variety=0.08, clearing=0.1, disorder=1)
FIBROBLAST = Kind(10.5, 2.7, (0.9, 0.3, 0), variety=0.18)
PNEUMOCYTE = Kind(6.8, 4.4, (1.1, 0.25, 0), variety=0.16, chromatin=0.2, clearing=0.3)
CILIATED = Kind(7.5, 3.6, (1.2, 0.25, 0), clearing=0.2)
MACROPHAGE = Kind(5.5, 4.4, (0.95, 0.3, 0), clearing=0.3, body=13)
RED_CELL = Kind(5.8, 4.3, (0, 0.45, 0.8), 0.15, chromatin=0.04, clearing=0.3, disorder=0.25)
SOOT = Kind(2.2, 1.7, (1.7, 0, 0.9), variety=0.35, chromatin=0.3)
COLUMNAR = Kind(10.5, 6.4, (1.12, 0.26, 0), 0.17, chromatin=0.16, clearing=0.38, nucleolus=2.1)
BASAL = Kind(8.8, 5.8, (1.05, 0.28, 0), 0.17, chromatin=0.18, clearing=0.25)
PRICKLE = Kind(10, 7.8, (1.0, 0.28, 0), 0.2, chromatin=0.18, clearing=0.42, nucleolus=2.2)
OAT = Kind(7.8, 5.9, (1.05, 0.2, 0), 0.16, chromatin=0.2, clearing=0.12, disorder=0.2)


@cache
def sprites(kind: Kind) -> tuple[Array, Array]:
    """What a cell leaves of the background and what it adds, each [ANGLES * VARIANTS, n, n, 3]."""
    rng = np.random.default_rng(int(100 * kind.length + 10 * kind.width))

    def vary(spread: float) -> Array:
        return spread * rng.standard_normal((ANGLES * VARIANTS, 1, 1)).clip(-2, 2)

    half = int(max(kind.length * (1.15 + 2.5 * kind.variety), kind.body * 1.3)) + 1
    y, x = np.mgrid[-half : half + 1, -half : half + 1]
    angle = np.arange(ANGLES).repeat(VARIANTS)[:, None, None] * np.pi / ANGLES + vary(0.12)
    size = 1 + vary(kind.variety)
    u = (x * np.cos(angle) + y * np.sin(angle)) / (kind.length * size)
    v = (y * np.cos(angle) - x * np.sin(angle)) / (kind.width * (size + vary(kind.variety / 2)))
    v += vary(kind.variety) * u * u + vary(kind.variety) * u * v
    lumps, specks = (gaussian_filter(rng.standard_normal(u.shape), (0, s, s)) for s in (3, 0.8))
    lumps, specks = lumps / lumps.std(), specks / specks.std()
    radius = np.hypot(u, v) + 0.3 * kind.variety * lumps

    cover = ramp((1 - radius) * kind.width, -0.6, 0.6)
    middle = kind.clearing * (1 + vary(0.3)) * ramp(radius, 0.92, 0.6)
    density = (1 + vary(0.13)) * (1 - middle) + kind.chromatin * specks
    stain = (cover * density.clip(0.1))[..., None] * kind.stain
    if kind.nucleolus:
        off = np.hypot((u - vary(0.2)) * kind.length, (v - vary(0.2)) * kind.width)
        stain += ramp(kind.nucleolus * (0.9 + vary(0.3)) - off, -0.6, 0.6)[..., None] * (
            0.7,
            0.5,
            0,
        )
    if kind.body:
        body = ramp(kind.body * size - np.hypot(x - 3, y) + lumps, -1, 1) * (1 - cover)
        stain += (body * (1 + 0.25 * specks))[..., None] * (0.24, 0.3, 0.22)
    # A section is thicker than a nucleus, so a little of what lies under one shows through.
    kept = np.repeat(1 - 0.8 * cover[..., None], 3, axis=-1)
    return kept.astype(np.float32), stain.astype(np.float32)
