"""The viewer's downloads. Each is made at the click, from what the screen shows by then."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import streamlit as st

from tpmil.export.outputs import OUTPUTS
from tpmil.export.qupath import regions_geojson
from tpmil.export.tables import cell_table, patch_table
from tpmil.pipeline.annotations import scan_of
from tpmil.pipeline.slide.finer_map import shown_finer_map
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render.slide_result import SlideResult
from tpmil.slides.slide import Slide
from tpmil.tables import download_bytes
from tpmil.ui.regions.listing import visible_regions
from tpmil.ui.shared import markup
from tpmil.ui.state import address, blind
from tpmil.ui.viewer.finer import overlap_of
from tpmil.ui.viewer.panels import result_of


def buttons(task: SlideTask, result: SlideResult) -> None:
    view = address.view()

    def from_screen(make: Callable[[SlideResult], bytes]) -> bytes:
        shown = replace(
            result_of(task, result.slide, result.analysis, view),
            opinions=blind.opinions_on(task),
            finer=shown_finer_map(result.analysis, overlap_of(view)),
            annotations=tuple(visible_regions(task)),
            scan=scan_of(result.slide, task.record),
        )
        return make(shown)

    for each in OUTPUTS:
        make = partial(from_screen, each.make)
        _button(task, each.title, make, each.file, each.mime, each.obstacle(result))
    _button(task, "Patch table (CSV)", partial(from_screen, _table), "patches.csv", "text/csv")


def regions_button(task: SlideTask, slide: Slide | None) -> None:
    """It needs no result. The file is named so that a folder of them serves as annotations."""
    _button(
        task,
        "Regions (GeoJSON)",
        lambda: regions_geojson(visible_regions(task), scan_of(slide, task.record), task.model),
        "",
        "application/geo+json",
    )


def _button(
    task: SlideTask, title: str, make: Callable[[], bytes], file: str, mime: str, obstacle: str = ""
) -> None:
    name = re.sub(r"[/\\]", "_", task.record.name)
    st.download_button(
        title,
        make,
        f"{name}-{file}" if file else f"{name}.geojson",
        mime,
        help=markup.plain(obstacle) or None,
        disabled=bool(obstacle),
        icon=":material/download:",
        on_click="ignore",
        width="stretch",
    )


def _table(result: SlideResult) -> bytes:
    return download_bytes(
        cell_table(result.finer) if result.finer else patch_table(result.analysis)
    )
