"""Plots of how well models did, one colour to a run."""

from collections.abc import Iterator
from html import escape
from itertools import cycle, islice

import plotly.graph_objects as go
from sklearn.metrics import roc_curve

from tpmil.evaluation.results import Evaluation
from tpmil.render.colours import FONT, GREY, RUN_COLOURS, class_colours

Named = dict[str, Evaluation]
_DASHES = "solid", "dash", "dot", "dashdot", "longdash"


def roc_figure(evaluations: Named) -> go.Figure:
    """Each class against the rest. With two classes, one curve says it all."""
    figure = _square("1 − specificity", "Sensitivity")
    for name, colour, evaluation in _coloured(evaluations):
        classes, slides = evaluation.classes, evaluation.slides
        for label, dash in zip(classes[1:] if len(classes) == 2 else classes, cycle(_DASHES)):
            if (slides.label == label).nunique() == 2:
                x, y, _ = roc_curve(slides.label == label, slides[f"p_{label}"])
                line = {"color": colour, "dash": dash}
                if len(evaluations) == 1 and len(classes) > 2:
                    line = {"color": class_colours(classes, evaluation.normal_class)[label]}
                title = escape(label) if len(evaluations) == 1 else f"{name}: {escape(label)}"
                figure.add_scatter(x=x, y=y, name=title, mode="lines", line=line)
    return figure


def calibration_figure(evaluations: Named) -> go.Figure:
    figure = _square("Confidence", "Share of slides right")
    for name, colour, evaluation in _coloured(evaluations):
        groups = evaluation.calibration()
        figure.add_scatter(
            x=groups.confidence,
            y=groups.right,
            customdata=groups.slides,
            name=name,
            mode="lines+markers",
            line={"color": colour},
            hovertemplate="%{customdata} slides: %{x:.0%} confident, %{y:.0%} right",
        )
    return figure


def learning_figure(evaluations: Named) -> go.Figure:
    """Means over the folds. Methods differ in their loss, so only the shapes compare."""
    figure = blank_figure("Epoch", "Loss")
    for name, colour, evaluation in _coloured(evaluations):
        if evaluation.history is None:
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


def run_colours(evaluations: Named) -> list[str]:
    return list(islice(cycle(RUN_COLOURS), len(evaluations)))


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
