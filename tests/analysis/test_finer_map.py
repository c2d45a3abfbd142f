from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tpmil.analysis.finer_map import CellLattice, ScoredPatches
from tpmil.analysis.scoring import Analysis
from tpmil.render.layers import layers
from tpmil.slides.grid import PatchGrid

# Columns and rows of a piece of tissue with a notch, and of a patch on its own.
PLACES = np.array([(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1), (0, 2), (1, 2), (5, 0)])


def scored(grid):
    """Values that depend on the place alone, and differently on x and on y."""
    x, y = grid.coords.T.astype(np.float32)
    return ScoredPatches(
        grid, np.sin(x / 7 + y / 3), np.column_stack([x, 2 * y]), np.column_stack([x, y])
    )


def analysis_of(coords, size):
    own = scored(PatchGrid(np.array(coords), size))
    return Analysis(
        "a",
        ("A", "B"),
        ("A", "negative"),
        np.ones(2),
        own.scores,
        own.patch_logits,
        own.distances,
        own.grid.areas(),
        np.zeros(4),
        own.grid,
    )


def refined(analysis, overlap, patches=None):
    lattice = CellLattice(analysis.grid, overlap)
    shifted = lattice.missing(analysis.grid, patches)
    known = ScoredPatches.of(analysis) + scored(shifted)
    return shifted, known, lattice.finer_map(analysis, known)


@pytest.mark.parametrize("overlap", [0.5, 0.75])
@pytest.mark.parametrize("size", [16, 23])
def test_each_cell_is_the_mean_of_the_patches_that_cover_it(overlap, size):
    # As in CLAM's files, the second piece of tissue has a grid of its own.
    coords = np.vstack([PLACES * size + (3, 9), PLACES[:2] * size + (201, 2)])
    analysis, split = analysis_of(coords, size), round(1 / (1 - overlap))
    shifted, known, finer = refined(analysis, overlap)

    tissue = np.zeros((300, 300), bool)
    for x, y in coords:
        tissue[y : y + size, x : x + size] = True
    steps = [n * size // split for n in range(split)]
    corners = [(x + i, y + j) for x, y in coords.tolist() for j, i in product(steps, steps)]
    inside = {(x, y) for x, y in corners if tissue[y : y + size, x : x + size].all()}
    assert sorted(map(tuple, shifted.coords.tolist())) == sorted(inside - {*map(tuple, coords)})
    assert list(map(tuple, finer.cells.coords.tolist())) == corners

    relative = np.exp(known.scores) / np.exp(analysis.scores).mean()
    for cell, centre in enumerate(finer.cells.coords + finer.cells.size / 2):
        covering = ((known.grid.coords < centre) & (centre < known.grid.coords + size)).all(1)
        assert finer.relative_attention[cell] == pytest.approx(relative[covering].mean(), 1e-5)
        assert finer.distances[cell] == pytest.approx(known.distances[covering].mean(0))
        for_b = relative * np.diff(known.patch_logits)[:, 0] / 2
        assert finer.relative_evidence[cell, 1] == pytest.approx(for_b[covering].mean(), abs=1e-3)


def test_a_field_costs_only_its_own_patches_and_gets_the_values_of_the_whole_map():
    analysis = analysis_of(PLACES * 16, 16)
    shifted, _, field = refined(analysis, 0.5, np.array([0]))
    assert shifted.coords.tolist() == [[8, 0], [0, 8], [8, 8]]
    assert field.patches.tolist() == [0, 8]  # Nothing overlaps the patch on its own.
    assert np.array_equal(field.distances[:4], refined(analysis, 0.5)[2].distances[:4])


def test_a_bag_that_overlaps_already_needs_no_patch_encoded_again():
    analysis = analysis_of([(x, y) for y in (0, 8, 16) for x in (0, 8, 16)], 16)
    shifted, _, finer = refined(analysis, 0.5)
    assert len(shifted) == 0 and len(finer.patches) == 9


def test_a_finer_map_is_coloured_on_the_scale_of_the_slides_own():
    analysis = analysis_of(PLACES * 16, 16)
    analysis = replace(analysis, scores=np.arange(9, dtype=np.float32))
    finer, colours = refined(analysis, 0.5)[2], {"A": "red", "negative": "grey"}
    finer = replace(finer, distances=np.vstack([finer.distances[:-4] * 9, finer.distances[-4:]]))
    finer.relative_attention[:-4] *= 99
    finer.relative_evidence[:-4] *= 99
    for own, fine in zip(layers(analysis, colours), layers(finer, colours, analysis), strict=True):
        assert fine.ticks == own.ticks and fine.levels[-1] == own.levels[-1]
