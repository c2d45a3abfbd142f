"""Results as tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tpmil.analysis.finer_map import FinerMap
from tpmil.analysis.opinions import Opinions, reader_of
from tpmil.analysis.patch_embedding import PatchEmbedding
from tpmil.analysis.review import Review
from tpmil.analysis.scoring import Analysis
from tpmil.analysis.umap_layout import UmapLayout
from tpmil.cohort.records import SlideRecord
from tpmil.model.model import gives_verdict
from tpmil.render.layers import PatchValues, has_evidence
from tpmil.slides.grid import PatchGrid


def patch_table(analysis: Analysis, layout: UmapLayout | None = None) -> pd.DataFrame:
    """A row per patch. Places are empty where the features came without them."""
    table = pd.DataFrame(None, index=range(len(analysis)), columns=["x", "y", "size"])
    if analysis.grid is not None:
        table["x"], table["y"] = analysis.grid.coords.T
        table["size"] = analysis.grid.size
    _add_values(table, analysis, "", analysis.attention, analysis.evidence)
    if layout:
        table["umap_x"], table["umap_y"] = layout.patches.T
    return table


def cell_table(finer: FinerMap) -> pd.DataFrame:
    """A row per cell of a finer map. `patch` is the row of `patch_table` that it lies in."""
    (x, y), each = finer.cells.coords.T, len(finer.cells) // len(finer.patches)
    table = pd.DataFrame({"x": x, "y": y, "size": finer.cells.size})
    table["patch"] = finer.patches.repeat(each)
    _add_values(table, finer, "relative_", finer.relative_attention, finer.relative_evidence)
    return table


def prototype_table(prototypes: Sequence[str], layout: UmapLayout) -> pd.DataFrame:
    x, y = layout.prototypes.T
    return pd.DataFrame({"prototype": prototypes, "umap_x": x, "umap_y": y})


def embedding_table(
    embedding: PatchEmbedding,
    slides: pd.DataFrame,
    grids: dict[int, PatchGrid],
    beside: UmapLayout | None = None,
    selected: NDArray[np.bool_] | None = None,
) -> pd.DataFrame:
    """A row per point, then one per prototype. `slides` and `grids` are by slide number.

    `slides` holds what is known of each slide, and `beside` is a second layout of the same patches.
    """
    table = slides.iloc[embedding.slides].reset_index(drop=True)
    table["patch"] = pd.array(embedding.patches, "Int64")
    table[["x", "y"]] = pd.NA
    for number, grid in grids.items():
        rows = embedding.slides == number
        table.loc[rows, ["x", "y"]] = grid.coords[embedding.patches[rows]]
    _add_values(
        table, embedding, "relative_", embedding.relative_attention, embedding.relative_evidence
    )
    table["umap_x"], table["umap_y"] = embedding.layout.patches.T
    if beside:
        table["beside_umap_x"], table["beside_umap_y"] = beside.patches.T
    if selected is not None:
        table["selected"] = pd.array(selected, "boolean")
    marks = prototype_table(embedding.prototypes, embedding.layout)
    return pd.concat([table, marks], ignore_index=True)


def review_table(slides: Sequence[tuple[SlideRecord, Opinions]]) -> pd.DataFrame:
    """A label sheet for training, with a row for each slide. Unknown patients stay empty.

    A slide has no label while its readers disagree, or are all unsure.
    """
    rows = []
    for record, opinions in slides:
        latest = opinions.latest
        row = _review_row(record, opinions.standing or latest[0])
        if opinions.is_disputed:
            row |= {"label": "", "verdict": "disputed"}
        if len(latest) > 1:
            row["reviewer"] = "; ".join(map(reader_of, latest))
            row["note"] = "\n".join(f"{reader_of(r)}: {r.note}" for r in latest if r.note)
        row["blind"] = all(review.blind for review in latest)
        rows.append(row | {"readers": len(latest), "opinions": opinions.summary})
    return _known_patients(rows)


def reader_table(slides: Sequence[tuple[SlideRecord, Opinions]]) -> pd.DataFrame:
    """A row for every review, oldest first, so a blind answer that was amended is still there."""
    return _known_patients(
        [
            _review_row(record, review) | {"latest": opinions.counts(review)}
            for record, opinions in slides
            for review in reversed(opinions.reviews)
        ]
    )


def _review_row(record: SlideRecord, review: Review) -> dict[str, object]:
    names = "label", "verdict", "prediction", "model", "reviewer", "note"
    return {
        "slide_id": record.name,
        "case_id": _patient(record, review),
        **{name: getattr(review, name) for name in names},
        "time": review.time.isoformat(),
        "blind": review.blind,
    }


def _known_patients(rows: list[dict[str, object]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    return table if table.case_id.any() else table.drop(columns="case_id")


def _patient(record: SlideRecord, review: Review) -> str:
    """Today's, or else the stored one. One that only repeats the slide's ID was never real."""
    invented = "", record.name, record.slide_id, review.slide_id
    return next((name for name in (record.case_id, review.case_id) if name not in invented), "")


def _add_values(
    table: pd.DataFrame,
    values: PatchValues,
    prefix: str,
    attention: NDArray[np.float64],
    evidence: NDArray[np.float64],
) -> None:
    """The columns of attention, prototypes and evidence, as far as there are such."""
    names = values.prototypes
    if gives_verdict(values.method):
        table[f"{prefix}attention"] = attention
    table["prototype"] = pd.Index(names)[values.distances.argmin(1)] if names else None
    for name, distances in zip(names, values.distances.T, strict=True):
        table[f"d_{name}"] = distances
    if has_evidence(values):
        table[[f"{prefix}evidence_{name}" for name in values.classes]] = evidence
