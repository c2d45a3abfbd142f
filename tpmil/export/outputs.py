"""The files that can be made of a result, by the app's downloads and `predict --export` alike."""

from collections.abc import Callable
from dataclasses import dataclass

from tpmil.export.pictures import draw_picture
from tpmil.export.qupath import geojson
from tpmil.export.report import html_report
from tpmil.render.layers import attention_layer, evidence_layers, prototype_layer
from tpmil.render.slide_result import SlideResult
from tpmil.render.wording import NO_ATTENTION, NO_COORDINATES, NO_EVIDENCE, NO_PROTOTYPES


@dataclass(frozen=True)
class Output:
    """`option` is its name in `--export`. `obstacle` says why a result cannot have it, if so."""

    file: str
    option: str
    title: str
    make: Callable[[SlideResult], bytes]
    obstacle: Callable[[SlideResult], str]


def _needs_places(result: SlideResult) -> str:
    return NO_COORDINATES if result.analysis.grid is None else ""


def _needs_attention(result: SlideResult) -> str:
    return _needs_places(result) if result.model.gives_verdict else NO_ATTENTION


def _needs_prototypes(result: SlideResult) -> str:
    return _needs_places(result) if result.analysis.prototypes else NO_PROTOTYPES


def _needs_verdict(result: SlideResult) -> str:
    return _needs_places(result) if result.analysis.prediction else NO_EVIDENCE


def _evidence_map(result: SlideResult) -> bytes:
    by_class = evidence_layers(result.map, result.analysis)
    return draw_picture(result, by_class[result.analysis.likeliest])


OUTPUTS: tuple[Output, ...] = (
    Output("report.html", "report", "Case report", html_report, lambda _: ""),
    Output(
        "attention.png",
        "png",
        "Attention map",
        lambda result: draw_picture(result, attention_layer(result.map, result.analysis)),
        _needs_attention,
    ),
    Output(
        "prototypes.png",
        "png",
        "Prototype map",
        lambda result: draw_picture(result, prototype_layer(result.map, result.colours)),
        _needs_prototypes,
    ),
    Output("evidence.png", "png", "Evidence map", _evidence_map, _needs_verdict),
    Output("qupath.geojson", "geojson", "QuPath tiles", geojson, _needs_places),
)
