"""The case report: one HTML file that needs no other, and prints on A4."""

from dataclasses import dataclass
from datetime import datetime

import shapely
from PIL import Image

from tpmil.analysis import evidence
from tpmil.analysis.opinions import UNNAMED, reader_of
from tpmil.analysis.regions import RegionFigures, region_figures
from tpmil.annotations.annotation import Annotation
from tpmil.export.templating import data_url, logo_url, templates
from tpmil.render import wording
from tpmil.render.canvas import ThumbnailCanvas
from tpmil.render.layers import Layer, attention_layer, evidence_layers, prototype_layer
from tpmil.render.slide_result import SlideResult
from tpmil.slides.tiles import jpeg, picture

_MAP_SIDE, _PATCH_SIDE = 1200, 256
_LISTED_REGIONS = 30


@dataclass(frozen=True)
class Spot:
    """A patch worth a look. `x` and `y` are its centre on the map."""

    mark: str
    x: float
    y: float
    image: Image.Image | None
    attention: float
    prototype: str | None


@dataclass(frozen=True)
class DrawnRegion:
    """`path` is its outline on the map, in SVG, and `x` and `y` are the place of its number."""

    region: Annotation
    colour: str
    figures: RegionFigures | None
    path: str
    x: float
    y: float


def html_report(result: SlideResult) -> bytes:
    """Of the slide it holds only the ID and the tissue: its label and header name the patient."""
    analysis = result.analysis
    canvas = None if analysis.grid is None else ThumbnailCanvas.of(result, _MAP_SIDE)
    warnings = [text for text in analysis.warnings if text != analysis.verdict_warning]
    environment = templates()
    environment.filters["jpeg"] = lambda image: data_url(jpeg(image), "image/jpeg")
    page = environment.get_template("report.html").render(
        result=result,
        wording=wording,
        reader_of=reader_of,
        UNNAMED=UNNAMED,
        notices=[*warnings, *wording.notices(analysis)],
        canvas=canvas,
        attention=attention_layer(result.map, analysis) if analysis.gives_verdict else None,
        prototypes=prototype_layer(result.map, result.colours) if analysis.prototypes else None,
        spots=_spots(result, canvas, evidence.numbered_spots(analysis)),
        evidence=_evidence(result),
        regions=_regions(result, canvas),
        logo=logo_url(),
        made=datetime.now().astimezone(),
    )
    return page.encode(errors="replace")  # A file's name need not be valid Unicode.


def _evidence(result: SlideResult) -> list[Layer]:
    """For the two likeliest classes. Of only two, the second map would be the first reversed."""
    by_class = evidence_layers(result.map, result.analysis)
    shown = wording.probabilities(result)[: min(2, len(by_class) - 1)] if by_class else []
    return [by_class[row.name] for row in shown]


def _regions(result: SlideResult, canvas: ThumbnailCanvas | None) -> list[DrawnRegion]:
    """A file of outlines can have thousands. All are drawn, and the first get their figures."""
    regions, analysis, model = result.annotations, result.analysis, result.model
    colours, drawn = result.region_colours, []
    mpp = canvas.mpp if canvas else None
    for place, each in enumerate(regions):
        is_listed = place < _LISTED_REGIONS
        figures = region_figures(each, regions, analysis, model, mpp) if is_listed else None
        drawn.append(DrawnRegion(each, colours[each.name], figures, *_outline(each, canvas)))
    return drawn


def _outline(region: Annotation, canvas: ThumbnailCanvas | None) -> tuple[str, float, float]:
    if canvas is None:
        return "", 0, 0
    shape = shapely.transform(region.shape, canvas.place).simplify(0.25)
    rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(shape)))
    path = "".join(f"M{' '.join(map(str, ring.round(1).ravel()))}Z" for ring in rings)
    corners = shapely.get_coordinates(shape)
    x, y = corners[corners.sum(1).argmin()].clip(0, canvas.image.size).tolist()
    return path, x, y


def _spots(
    result: SlideResult, canvas: ThumbnailCanvas | None, patches: dict[str, int]
) -> list[Spot]:
    if canvas is None:
        return []
    analysis, grid, spots = result.analysis, canvas.grid, []
    for mark, index in patches.items():
        x, y = canvas.place(grid.coords[index] + grid.size // 2).tolist()
        image = picture(result.slide, grid.box(index), _PATCH_SIDE) if result.slide else None
        prototype = analysis.prototypes[analysis.nearest[index]] if analysis.prototypes else None
        spots.append(Spot(mark, x, y, image, analysis.relative_attention[index], prototype))
    return spots
