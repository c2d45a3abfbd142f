"""The viewer's downloads. Each is made at the click, from what the screen shows by then."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tpmil.export.outputs import OUTPUTS
from tpmil.export.qupath import regions_geojson
from tpmil.export.tables import cell_table, patch_table
from tpmil.pipeline.annotations import scan_of
from tpmil.pipeline.slide.finer_map import shown_finer_map
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render.colours import region_colours
from tpmil.render.slide_result import SlideResult
from tpmil.slides.slide import Slide
from tpmil.tables import download_bytes
from tpmil.ui.regions.listing import visible_regions
from tpmil.ui.shared.download import download_button
from tpmil.ui.state import address, blind
from tpmil.ui.viewer.finer import overlap_of
from tpmil.ui.viewer.panels import result_of


def buttons(task: SlideTask, result: SlideResult, classes: list[str]) -> None:
    """`classes` are those of the folder's regions, in the order that colours them."""
    view, name = address.view(), task.record.name

    def from_screen(make: Callable[[SlideResult], bytes]) -> bytes:
        shown = replace(
            result_of(task, result.slide, result.analysis, view),
            opinions=blind.opinions_on(task),
            finer=shown_finer_map(result.analysis, overlap_of(view)),
            annotations=tuple(visible_regions(task)),
            scan=scan_of(result.slide, task.record),
            region_classes=tuple(classes),
        )
        return make(shown)

    for each in OUTPUTS:
        make = partial(from_screen, each.make)
        download_button(each.title, make, f"{name}-{each.file}", each.obstacle(result))
    download_button("Patch table (CSV)", partial(from_screen, _table), f"{name}-patches.csv")


def regions_button(task: SlideTask, slide: Slide | None, classes: list[str]) -> None:
    """It needs no result. The file is named so that a folder of them serves as annotations."""

    def make() -> bytes:
        regions = visible_regions(task)
        colours = region_colours([*classes, *(each.name for each in regions)], task.model)
        return regions_geojson(regions, scan_of(slide, task.record), colours)

    download_button("Regions (GeoJSON)", make, f"{task.record.name}.geojson")


def _table(result: SlideResult) -> bytes:
    return download_bytes(
        cell_table(result.finer) if result.finer else patch_table(result.analysis)
    )
