"""The UMAP as a Plotly figure, in the colours of the slide's maps."""

from html import escape

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from tpmil.analysis.embedding import Embedding
from tpmil.export.case import Case
from tpmil.export.colours import GREY, INK
from tpmil.export.layers import Layer
from tpmil.export.wording import title


def umap_figure(case: Case, embedding: Embedding, layer: Layer) -> go.Figure:
    """The patches coloured by `layer`, over the faint reference patches, under the prototypes."""
    colours = np.array([case.colours[name] for name in case.analysis.prototypes])
    names = [escape(title(name)) for name in case.analysis.prototypes]
    figure = go.Figure()
    figure.add_scattergl(
        **_places(embedding.reference),
        name="Training patches",
        hoverinfo="skip",
        legendrank=2000,
        marker={"size": 4, "opacity": 0.2}
        | {"color": colours[embedding.reference_nearest] if layer.names else GREY},
    )
    figure.add_traces(_patches(case, embedding, layer))
    figure.add_scattergl(
        **_places(embedding.prototypes),
        name="Prototype",
        text=names,
        hovertemplate="Prototype: %{text}<extra></extra>",
        marker={"symbol": "diamond", "size": 18, "color": colours}
        | {"line": {"color": INK, "width": 2}},
    )
    for name, (x, y) in zip(names, embedding.prototypes.tolist(), strict=True):
        figure.add_annotation(x=x, y=y, text=name, showarrow=False, yshift=26, bgcolor="#FFFFFF")
    axis = {"visible": False}
    return figure.update_layout(
        template="plotly_white",
        font={"color": INK, "size": 13},
        xaxis=axis,
        yaxis=axis | {"scaleanchor": "x"},
        margin={"l": 10, "r": 10, "t": 10, "b": 10},
        legend={"orientation": "h", "y": 0, "yanchor": "top", "itemsizing": "constant"},
        dragmode="pan",
    )


def _patches(case: Case, embedding: Embedding, layer: Layer) -> list[go.Scattergl]:
    css = [f"rgb({r},{g},{b})" for r, g, b, _ in layer.colours.tolist()]
    size = float(np.clip(160 / np.sqrt(len(layer.levels)), 3, 8))

    def trace(chosen: NDArray[np.bool_], name: str, **marker: object) -> go.Scattergl:
        return go.Scattergl(
            **_places(embedding.patches[chosen]),
            name=escape(name),
            customdata=case.analysis.relative_attention[chosen],
            hovertemplate="Attention %{customdata:.2f}× the average",
            marker={"size": size, **marker},
        )

    if layer.names:
        return [trace(layer.levels == i, name, color=css[i]) for i, name in enumerate(layer.names)]
    bar = {
        "tickvals": [255 * place for place, _ in layer.ticks],
        "ticktext": [text for _, text in layer.ticks],
        "thickness": 12,
        "len": 0.5,
    }
    scale = {"color": layer.levels, "colorscale": css[::15], "cmin": 0, "cmax": 255}
    return [trace(np.ones(len(layer.levels), bool), "Patches", colorbar=bar, **scale)]


def _places(points: NDArray[np.float32]) -> dict[str, object]:
    return {"x": points[:, 0], "y": points[:, 1], "mode": "markers"}
