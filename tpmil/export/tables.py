"""Results as tables."""

import pandas as pd

from tpmil.analysis.embedding import Embedding
from tpmil.analysis.result import Analysis


def patch_table(analysis: Analysis, embedding: Embedding | None = None) -> pd.DataFrame:
    """A row per patch. Places are empty where the features came without them."""
    table = pd.DataFrame(None, index=range(len(analysis)), columns=["x", "y", "size"])
    if analysis.grid is not None:
        table["x"], table["y"] = analysis.grid.coords.T
        table["size"] = analysis.grid.size
    table["attention"] = analysis.attention
    table["prototype"] = (
        pd.Index(analysis.prototypes)[analysis.nearest] if analysis.prototypes else None
    )
    for name, distances in zip(analysis.prototypes, analysis.distances.T, strict=True):
        table[f"d_{name}"] = distances
    if embedding:
        table["umap_x"], table["umap_y"] = embedding.patches.T
    return table


def prototype_table(analysis: Analysis, embedding: Embedding) -> pd.DataFrame:
    x, y = embedding.prototypes.T
    return pd.DataFrame({"prototype": analysis.prototypes, "umap_x": x, "umap_y": y})
