"""Plots of what the prototypes stand for."""

from collections.abc import Sequence
from html import escape

import numpy as np
import plotly.graph_objects as go

from tpmil.analysis.prototype_summary import PrototypeSummary
from tpmil.model.model import Model
from tpmil.render.colours import model_colours
from tpmil.render.evaluation_charts import blank_figure
from tpmil.render.wording import title


def attention_figure(summary: PrototypeSummary, model: Model, prototype: int) -> go.Figure:
    """Each patch's attention against its distance to one prototype, coloured by the nearest."""
    name = escape(title(model.prototypes[prototype]))
    figure = blank_figure(f"Distance to {name}", "Attention, × the slide's average")
    # WebGL takes seconds to start without a graphics card.
    add_points = figure.add_scattergl if len(summary.distances) > 1000 else figure.add_scatter
    for index, (label, colour) in enumerate(_keys(model)):
        own = summary.distances.argmin(1) == index
        add_points(
            x=summary.distances[own, prototype],
            y=summary.relative_attention[own].clip(1e-4),
            name=label,
            mode="markers",
            marker={"color": colour, "size": 4, "opacity": 0.6},
        )
    return figure.update_yaxes(type="log", dtick=1, exponentformat="none").update_legends(
        itemsizing="constant"
    )


def composition_figure(
    summary: PrototypeSummary, model: Model, names: Sequence[str], labels: Sequence[str]
) -> go.Figure:
    """A bar for each slide, grouped by label. `names` and `labels` are by slide number."""
    shares, groups = summary.shares, np.array(labels)[summary.slides]
    # Slides with the same main subtype or pattern stand together, the one with most of it first.
    within = (shares[:, -1], shares[:, :-1].argmax(1))
    if not model.gives_verdict:
        within = -shares.max(1), shares.argmax(1)
    order = np.lexsort((*within, groups))
    figure = blank_figure("Slides, by label" if any(labels) else "Slides", "Share of tissue")
    for (label, colour), share in zip(_keys(model), shares[order].T, strict=True):
        figure.add_bar(
            y=share,
            name=label,
            marker={"color": colour, "line_width": 0},
            hovertext=[escape(names[slide]) for slide in summary.slides[order]],
            hovertemplate="%{hovertext}: %{y:.0%}",
        )
    titles, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    for start in starts[1:]:
        figure.add_vline(start - 0.5, line={"color": "white", "width": 4}, opacity=1)
    figure.update_xaxes(tickvals=starts + (sizes - 1) / 2, ticktext=list(map(escape, titles)))
    figure.update_yaxes(tickformat=".0%", range=[0, 1])
    bargap = 0.15 if len(order) < 60 else 0
    return figure.update_layout(barmode="stack", bargap=bargap, legend_traceorder="normal")


def _keys(model: Model) -> list[tuple[str, str]]:
    colours = model_colours(model)
    return [(escape(title(name)), colours[name]) for name in model.prototypes]
