import numpy as np
import pytest

from tpmil.demo.anatomy import plan_anatomy
from tpmil.demo.masks import SUBTYPES
from tpmil.demo.section import Section


@pytest.mark.parametrize("label", SUBTYPES)
def test_parts_painted_apart_join_without_a_seam(label):
    rng = np.random.default_rng(0)
    section = Section(rng, plan_anatomy(rng, (256, 384), label, 0.6))
    whole = section.paint(0, 0, 1536, 1024).astype(int)
    joined = np.block(
        [[[section.paint(x, y, 768, 512)] for x in (0, 768)] for y in (0, 512)],
    )
    assert (np.abs(whole - joined) > 8).mean() < 1e-4
