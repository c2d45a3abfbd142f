"""The files that can be made of a case, by the app's downloads and `predict --export` alike."""

from collections.abc import Callable
from dataclasses import dataclass

from tpmil.export.case import Case
from tpmil.export.layers import attention_layer, prototype_layer
from tpmil.export.pictures import draw_picture
from tpmil.export.qupath import geojson
from tpmil.export.report import html_report
from tpmil.export.wording import NO_PLACES, NO_PROTOTYPES


@dataclass(frozen=True)
class Output:
    """`option` is its name in `--export`. `obstacle` says why a case cannot have it, if so."""

    file: str
    option: str
    title: str
    mime: str
    make: Callable[[Case], bytes]
    obstacle: Callable[[Case], str]


def _needs_places(case: Case) -> str:
    return NO_PLACES if case.analysis.grid is None else ""


def _needs_prototypes(case: Case) -> str:
    return _needs_places(case) if case.analysis.prototypes else NO_PROTOTYPES


OUTPUTS: tuple[Output, ...] = (
    Output("report.html", "report", "Case report", "text/html", html_report, lambda _: ""),
    Output(
        "attention.png",
        "png",
        "Attention map",
        "image/png",
        lambda case: draw_picture(
            case, attention_layer(case.finer or case.analysis, case.analysis)
        ),
        _needs_places,
    ),
    Output(
        "prototypes.png",
        "png",
        "Prototype map",
        "image/png",
        lambda case: draw_picture(case, prototype_layer(case.finer or case.analysis, case.colours)),
        _needs_prototypes,
    ),
    Output(
        "qupath.geojson", "geojson", "QuPath tiles", "application/geo+json", geojson, _needs_places
    ),
)
