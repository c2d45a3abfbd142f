import numpy as np
import pytest

from tests.drawing import draw
from tpmil.features.encoder import Encoder


@pytest.fixture(scope="session")
def encoder():
    return Encoder(device="cpu")


@pytest.fixture(scope="session")
def patches():
    """A pink patch and a purple one, [2, 256, 256, 3]."""
    pixels = draw()
    return np.stack([pixels[300:556, 300:556], pixels[500:756, 1000:1256]])
