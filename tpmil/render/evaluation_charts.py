"""Plots of how well models did, one colour to a run."""

import math
from collections.abc import Iterator
from html import escape
from itertools import cycle, islice
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from tpmil.evaluation.results import Evaluation
from tpmil.render.colours import FONT, GREY, RUN_COLOURS, class_colours

Named = dict[str, Evaluation]
_DASHES = "solid", "dash", "dot", "dashdot", "longdash"


def roc_figure(evaluations: Named) -> go.Figure:
    figure = _square("1 − specificity", "Sensitivity")
    for evaluation, label, style in _by_class(evaluations, both_of_two=False):
        if len(curve := evaluation.roc(label)):
            figure.add_scatter(x=curve.false_positive, y=curve.sensitivity, mode="lines", **style)
    return figure


def calibration_figure(evaluations: Named) -> go.Figure:
    """A point's area follows its count of slides, so that a bin of three does not draw the eye."""
    figure = _square("Predicted probability", "Share of slides in the class")
    for evaluation, label, style in _by_class(evaluations, both_of_two=len(evaluations) == 1):
        bins = evaluation.calibration(label)
        interval = {"array": bins.high - bins.share, "arrayminus": bins.share - bins.low}
        figure.add_scatter(
            x=bins.probability,
            y=bins.share,
            error_y=interval | {"thickness": 0.6, "width": 0, "visible": len(evaluations) == 1},
            customdata=bins.slides,
            mode="lines+markers",
            marker={"size": 4 + 14 * (bins.slides / len(evaluation.slides)) ** 0.5, "opacity": 1},
            hovertemplate="%{customdata} slides: %{x:.0%} predicted, %{y:.0%} observed",
            **style,
        )
    return figure


def learning_figure(evaluations: Named) -> go.Figure:
    """Means over the folds. Methods differ in their loss, so only the shapes compare."""
    figure = blank_figure("Epoch", "Loss")
    for name, colour, evaluation in _coloured(evaluations):
        if evaluation.history is None or not evaluation.has_learning_curves:
            continue
        means = evaluation.history.groupby("epoch")[["val_loss", "train_loss"]].mean()
        for column, part, dash in (
            ("val_loss", "validation", "solid"),
            ("train_loss", "training", "dot"),
        ):
            figure.add_scatter(
                x=means.index,
                y=means[column],
                name=part.capitalize() if len(evaluations) == 1 else f"{name}: {part}",
                line={"color": colour, "dash": dash},
            )
    return figure


def fold_figure(history: pd.DataFrame, column: str, title: str) -> go.Figure:
    """A line for each fold of one run, from rows of its history."""
    figure = blank_figure("Epoch (pass over the slides)", title)
    for (fold, points), colour in zip(history.groupby("fold"), cycle(RUN_COLOURS)):
        line = {"color": colour, "width": 1.5}
        figure.add_scatter(
            x=points.epoch,
            y=points[column],
            name=f"Fold {fold}",
            line=line,
            mode="lines+markers",
        )
    last = max(5, history.epoch.max())
    figure.update_xaxes(range=[0.5, last + 0.5], dtick=math.ceil(last / 10))
    # From zero, or a curve that is all but flat would look alarming.
    is_share = column == "val_accuracy"
    top = 1 if is_share else history[column].max()
    figure.update_yaxes(range=[0, 1.08 * top], tickformat=".0%" * is_share)
    return figure.update_traces(marker_size=4)


def run_colours(evaluations: Named) -> list[str]:
    return list(islice(cycle(RUN_COLOURS), len(evaluations)))


def _by_class(
    evaluations: Named, both_of_two: bool
) -> Iterator[tuple[Evaluation, str, dict[str, Any]]]:
    """Each class against the rest, with its line's style. Of two, one mirrors the other."""
    for name, colour, evaluation in _coloured(evaluations):
        classes = evaluation.classes
        shown = classes[1:] if len(classes) == 2 and not both_of_two else classes
        for label, dash in zip(shown, cycle(_DASHES)):
            line = {"color": colour, "dash": dash}
            if len(evaluations) == 1:
                line = {"color": class_colours(classes, evaluation.normal_class)[label]}
            title = escape(label) if len(evaluations) == 1 else f"{name}: {escape(label)}"
            yield evaluation, label, {"name": title, "line": line}


def _coloured(evaluations: Named) -> Iterator[tuple[str, str, Evaluation]]:
    names = map(escape, evaluations)
    return zip(names, run_colours(evaluations), evaluations.values(), strict=True)


def _square(across: str, up: str) -> go.Figure:
    figure = blank_figure(across, up)
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line={"color": GREY, "width": 1})
    return figure.update_xaxes(range=[-0.02, 1.02]).update_yaxes(range=[-0.02, 1.02])


def blank_figure(across: str, up: str) -> go.Figure:
    return go.Figure().update_layout(
        template="plotly_white",
        font=FONT,
        xaxis={"title": across, "automargin": True, "zeroline": False},
        yaxis={"title": up, "automargin": True, "zeroline": False},
        margin={"l": 10, "r": 10, "t": 30, "b": 10},
        showlegend=True,
        legend={"orientation": "h", "yref": "container", "y": 0, "maxheight": 0.25},
    )
