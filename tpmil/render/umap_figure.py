"""The UMAP as a Plotly figure, in the colours of the slide's maps."""

from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from tpmil.analysis.umap_layout import UmapLayout
from tpmil.model.model import Model
from tpmil.render.colours import FONT, GREY, INK, NOT_GIVEN, model_colours
from tpmil.render.layers import Layer
from tpmil.render.map_words import map_words
from tpmil.render.wording import title

_MOST_NAMES, _NAMES_IN_A_ROW = 64, 8
_VEIL = "rgba(255,255,255,0.65)"


def umap_figure(layout: UmapLayout, model: Model, layer: Layer) -> go.Figure:
    """The patches coloured by `layer`, over the faint reference patches, under the prototypes.

    A patch's `customdata` is its row in `layout.patches`.
    """
    by_name = model_colours(model)
    prototypes = model.prototypes[: len(layout.prototypes)]
    colours = [by_name[name] for name in prototypes]
    # A colour for the faint points would mislead unless it means what the patches' colours do.
    tint = {"color": GREY}
    if layer.key == "prototypes" and prototypes:
        tint = _indexed(layout.reference_nearest, colours)
    reference = _points(layout.reference, hoverinfo="skip", marker={"size": 4, "opacity": 0.25})
    figure = go.Figure([reference.update(marker=tint), *_patches(layout.patches, layer)])
    if len(layout.reference):
        figure.add_trace(_key(f"{map_words(model.method).reference} (faint)", NOT_GIVEN))
    for colour, (x, y) in zip(colours, layout.prototypes.tolist(), strict=True):
        # Shapes lie above WebGL's points, and markers do not.
        figure.add_shape(
            path="M -9 0 L 0 11 L 9 0 L 0 -11 Z",
            type="path",
            xanchor=x,
            yanchor=y,
            xsizemode="pixel",
            ysizemode="pixel",
            fillcolor=colour,
            opacity=1,
            line={"color": INK, "width": 2},
        )
    for group in _crowds(layout):
        names, (x, y) = [escape(title(prototypes[i])) for i in group], layout.prototypes[group[0]]
        label = {"text": ", ".join(names)}
        if len(group) > 1 and len(prototypes) > _NAMES_IN_A_ROW:
            label = {"text": f"{len(group)} prototypes", "hovertext": "<br>".join(names)}
        figure.add_annotation(label, x=x, y=y, showarrow=False, yshift=24, bgcolor=_VEIL)
    return figure.update_layout(
        template="none",
        font=FONT,
        xaxis={"visible": False},
        yaxis={"visible": False, "scaleanchor": "x"},
        margin={"l": 8, "r": 8, "t": 8, "b": 8},
        legend={"orientation": "h", "y": 0} if len(layer.names) <= _NAMES_IN_A_ROW else {},
        legend_itemclick=False,
        legend_itemdoubleclick=False,
    )


def _crowds(layout: UmapLayout) -> list[list[int]]:
    """The prototypes that share a label. The names of close ones would be illegible."""
    places = layout.prototypes
    span = np.ptp(np.concatenate([layout.patches, layout.reference, places]), axis=0).max()
    reach = span * np.array([0.2, 0.04] if len(places) > _NAMES_IN_A_ROW else [0.1, 0.02])
    groups: dict[int, list[int]] = {}
    for index, place in enumerate(places):
        near = (first for first in groups if (np.abs(places[first] - place) < reach).all())
        groups.setdefault(next(near, index), []).append(index)
    return list(groups.values())


def _patches(points: NDArray[np.float32], layer: Layer) -> list[go.Scattergl]:
    css = [f"rgb({r},{g},{b})" for r, g, b, _ in layer.colours.tolist()]
    # In one trace and shuffled, or the group drawn last would hide that it is mixed with others.
    rows = np.random.default_rng(0).permutation(len(points)).astype(np.int32)
    marker = _indexed(layer.levels[rows], css)
    marker["size"] = float(np.clip(160 / np.sqrt(len(points)), 3, 7))
    if layer.ticks:
        marker["colorbar"] = {
            "title": {"text": escape(layer.title), "side": "right"},
            "tickvals": [255 * place for place, _ in layer.ticks],
            "ticktext": [text for _, text in layer.ticks],
            "thickness": 10,
            "len": 0.5,
            "outlinewidth": 0,
        }
    # An entry's `meta` is its level, by which a click on it finds its patches.
    keys = [_key(name, css[n]).update(meta=[n]) for n, name in enumerate(layer.names[:_MOST_NAMES])]
    if more := len(layer.names) - len(keys):
        keys.append(_key(f"and {more:,} more, which repeat these colours", "white"))
    hover = "Patch %{customdata}<extra></extra>"
    return [_points(points[rows], customdata=rows, hovertemplate=hover, marker=marker), *keys]


def _points(points: NDArray[np.float32], **rest: Any) -> go.Scattergl:
    return go.Scattergl(x=points[:, 0], y=points[:, 1], mode="markers", showlegend=False, **rest)


def _key(name: str, colour: str) -> go.Scatter:
    """An entry of the legend, with no points."""
    marker = {"color": colour, "size": 10}
    return go.Scatter(x=[None], y=[None], name=escape(name), mode="markers", marker=marker)


def _indexed(levels: NDArray[np.integer], colours: Sequence[str]) -> dict[str, Any]:
    """Colours by index, which for many points is far quicker than by name."""
    scale = [*colours, *colours][: max(2, len(colours))]
    return {
        "color": levels.astype(np.int32),
        "colorscale": scale,
        "cmin": 0,
        "cmax": len(scale) - 1,
    }
