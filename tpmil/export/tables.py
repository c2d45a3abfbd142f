"""Results as tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tpmil.analysis.cloud import Cloud
from tpmil.analysis.embedding import Embedding
from tpmil.analysis.finer import FinerMap
from tpmil.analysis.result import Analysis
from tpmil.export.layers import PatchValues
from tpmil.slides.grid import PatchGrid


def patch_table(analysis: Analysis, embedding: Embedding | None = None) -> pd.DataFrame:
    """A row per patch. Places are empty where the features came without them."""
    table = pd.DataFrame(None, index=range(len(analysis)), columns=["x", "y", "size"])
    if analysis.grid is not None:
        table["x"], table["y"] = analysis.grid.coords.T
        table["size"] = analysis.grid.size
    table["attention"] = analysis.attention
    _add_prototypes(table, analysis)
    if embedding:
        table["umap_x"], table["umap_y"] = embedding.patches.T
    return table


def cell_table(finer: FinerMap) -> pd.DataFrame:
    """A row per cell of a finer map. `patch` is the row of `patch_table` that it lies in."""
    (x, y), each = finer.cells.coords.T, len(finer.cells) // len(finer.patches)
    table = pd.DataFrame({"x": x, "y": y, "size": finer.cells.size})
    table["patch"] = finer.patches.repeat(each)
    table["relative_attention"] = finer.relative_attention
    _add_prototypes(table, finer)
    return table


def prototype_table(prototypes: Sequence[str], embedding: Embedding) -> pd.DataFrame:
    x, y = embedding.prototypes.T
    return pd.DataFrame({"prototype": prototypes, "umap_x": x, "umap_y": y})


def cloud_table(cloud: Cloud, names: Sequence[str], grids: dict[int, PatchGrid]) -> pd.DataFrame:
    """A row per point, then one per prototype. `names` and `grids` are by slide number."""
    table = pd.DataFrame({"slide_id": np.array(names)[cloud.slides], "patch": cloud.patches})
    table[["x", "y"]] = pd.NA
    for number, grid in grids.items():
        rows = cloud.slides == number
        table.loc[rows, ["x", "y"]] = grid.coords[cloud.patches[rows]]
    table["relative_attention"] = cloud.relative_attention
    _add_prototypes(table, cloud)
    table["umap_x"], table["umap_y"] = cloud.embedding.patches.T
    marks = prototype_table(cloud.prototypes, cloud.embedding)
    return pd.concat([table.astype({"patch": "Int64"}), marks], ignore_index=True)


def _add_prototypes(table: pd.DataFrame, values: PatchValues) -> None:
    names = values.prototypes
    table["prototype"] = pd.Index(names)[values.distances.argmin(1)] if names else None
    for name, distances in zip(names, values.distances.T, strict=True):
        table[f"d_{name}"] = distances
