"""The Feature space page's plot with its slide and gallery. Its script is explorer.js."""

import json
import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tpmil.analysis.patch_embedding import PatchEmbedding, separation
from tpmil.pipeline.views.jobs import EmbeddingJob
from tpmil.render.layers import Layer
from tpmil.render.umap_figure import umap_figure
from tpmil.render.wording import title
from tpmil.store.keys import key_of
from tpmil.ui.server.payload import packed, packed_attention
from tpmil.ui.shared import components
from tpmil.ui.shared.galleries import slide_link
from tpmil.ui.state import address, session
from tpmil.ui.state.history import history
from tpmil.ui.state.queues import queues


@dataclass(frozen=True)
class Plot:
    """`umap_key` is that of its `job` or, while that is provisional, of the one to follow."""

    title: str
    job: EmbeddingJob
    embedding: PatchEmbedding
    umap_key: str

    @property
    def sample(self) -> str:
        """Names its points and not their places, so that a selection outlasts the PCA."""
        return key_of(self.umap_key, zlib.crc32(self.embedding.patches.tobytes()))


def explorer(plots: list[Plot], layer: Layer, groups: tuple[str, list[str]]) -> None:
    """All plots show the same patches in the same colours. `groups` is a column and its values."""
    embedding, tasks = plots[0].embedding, plots[0].job.tasks
    nearest = embedding.distances.argmin(1) if embedding.prototypes else np.empty(0, np.intp)
    chosen = selection(plots[0], address.view())
    layouts = [queues().layouts.state(plot.umap_key) for plot in plots]
    data = {
        "sample": plots[0].sample,
        "places": plots[0].job.key,
        "provisional": plots[0].job.provisional,
        "umapIsComing": any(state and state.active for state in layouts),
        "look": [layer.key, groups, *(plot.job.key for plot in plots)],
        "selection": None if chosen is None else np.flatnonzero(chosen).tolist(),
        "levels": packed(layer.levels, "<i4"),
        "plots": [_plot(plot, layer, groups) for plot in plots],
        "slides": list(map(slide_link, tasks)),
        "prototypes": list(map(title, embedding.prototypes)),
        "slideOf": packed(embedding.slides, "<i4"),
        "patchOf": packed(embedding.patches, "<i4"),
        "attention": packed_attention(embedding),
        "nearest": packed(nearest, "u1"),
    }
    components.mount(
        "feature_space/explorer", "explorer", data, patch=session.ask_for_patch, select=_select
    )


def selection(plot: Plot, view: dict[str, str]) -> NDArray[np.bool_] | None:
    """Which of the plot's points are selected, if any are."""
    sample, bits = history().value_of(view.get("selection", ""), (None, ""))
    if sample != plot.sample:
        return None
    mask = np.unpackbits(np.frombuffer(zlib.decompress(b64decode(bits)), np.uint8))
    return mask[: len(plot.embedding.slides)].astype(bool)


def _select(sent: dict[str, Any]) -> None:
    mask = np.isin(np.arange(sent["count"]), sent["rows"] or [])
    bits = b64encode(zlib.compress(np.packbits(mask).tobytes())).decode()
    address.put("selection", [sent["sample"], bits] if mask.any() else None, private=True)


def _plot(plot: Plot, layer: Layer, groups: tuple[str, list[str]]) -> dict[str, Any]:
    figure = umap_figure(plot.embedding.layout, plot.job.model, layer)
    measure, note = separation(plot.embedding, groups[1]), ""
    if measure:
        note = f"Neighbours with the same {groups[0]}: {measure.share:.0%}"
        note += f" (by chance {measure.chance:.0%})"
    heading = f"Provisional PCA · {plot.title}" if plot.job.provisional else plot.title
    return {"title": heading, "note": note, "figure": json.loads(figure.to_json())}
