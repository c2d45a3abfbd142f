"""The case report: one HTML file that needs no other, and prints on A4."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import jinja2
from PIL import Image

from tpmil.analysis import evidence
from tpmil.analysis.result import UNFAMILIAR
from tpmil.export import wording
from tpmil.export.case import Case
from tpmil.export.ground import Ground
from tpmil.export.layers import attention_layer, prototype_layer
from tpmil.files import app_dir
from tpmil.slides.tiles import jpeg, picture

_MAP_SIDE, _PATCH_SIDE = 1200, 256


@dataclass(frozen=True)
class Spot:
    """A patch worth a look. `x` and `y` are its centre on the map."""

    mark: str
    x: float
    y: float
    image: Image.Image | None
    attention: float
    prototype: str | None


def html_report(case: Case) -> bytes:
    """Of the slide it holds only the ID and the tissue: its label and header name the patient."""
    analysis = case.analysis
    ground = None if analysis.grid is None else Ground.of(case, _MAP_SIDE)
    # Naming the runner-up of an unfamiliar slide would give away the verdict that it is denied.
    against = [] if analysis.unfamiliar else evidence.runner_up_spots(analysis)
    warnings = [text for text in analysis.warnings if text != UNFAMILIAR]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tpmil.export"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["jpeg"] = _jpeg
    page = templates.get_template("report.html").render(
        case=case,
        wording=wording,
        unfamiliar=UNFAMILIAR,
        notices=[*warnings, *wording.notices(analysis)],
        ground=ground,
        attention=attention_layer(case.analysis),
        prototypes=prototype_layer(case.analysis, case.colours) if analysis.prototypes else None,
        hotspots=_spots(case, ground, evidence.hotspots(analysis), "12345678"),
        runner_up=_spots(case, ground, against, "ABC"),
        logo=_data_url((app_dir() / "assets" / "logo.svg").read_bytes(), "image/svg+xml"),
        made=datetime.now().astimezone(),
    )
    return page.encode(errors="replace")  # A file's name need not be valid Unicode.


def _spots(
    case: Case, ground: Ground | None, patches: list[int], marks: Iterable[str]
) -> list[Spot]:
    if ground is None:
        return []
    analysis, grid, spots = case.analysis, ground.grid, []
    for index, mark in zip(patches, marks, strict=False):
        x, y = ground.place(grid.coords[index] + grid.size // 2).tolist()
        image = picture(case.slide, grid.box(index), _PATCH_SIDE) if case.slide else None
        prototype = analysis.prototypes[analysis.nearest[index]] if analysis.prototypes else None
        spots.append(Spot(mark, x, y, image, analysis.relative_attention[index], prototype))
    return spots


def _jpeg(image: Image.Image) -> str:
    return _data_url(jpeg(image), "image/jpeg")


def _data_url(content: bytes, mime: str) -> str:
    return f"data:{mime};base64,{base64.b64encode(content).decode()}"
