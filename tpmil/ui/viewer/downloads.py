"""The viewer's downloads. Each is made at the click, from what the screen shows by then."""

import re
from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from tpmil.export.outputs import OUTPUTS
from tpmil.export.tables import cell_table, patch_table
from tpmil.pipeline.finer_map import shown_finer_map
from tpmil.pipeline.task import SlideTask
from tpmil.render.slide_result import SlideResult
from tpmil.tables import download_bytes
from tpmil.ui.shared import markup
from tpmil.ui.state import address, blind
from tpmil.ui.viewer.finer import overlap_of
from tpmil.ui.viewer.panels import result_of


def buttons(task: SlideTask, result: SlideResult) -> None:
    view, name = address.view(), re.sub(r"[/\\]", "_", task.record.name)

    def as_shown() -> SlideResult:
        opinions = blind.opinions_on(task)
        finer = shown_finer_map(result.analysis, overlap_of(view))
        return replace(
            result_of(task, result.slide, result.analysis, view), opinions=opinions, finer=finer
        )

    def button(
        title: str, make: Callable[[SlideResult], bytes], file: str, mime: str, obstacle: str
    ) -> None:
        st.download_button(
            title,
            lambda: make(as_shown()),
            f"{name}-{file}",
            mime,
            help=markup.plain(obstacle) or None,
            disabled=bool(obstacle),
            icon=":material/download:",
            on_click="ignore",
            width="stretch",
        )

    for output in OUTPUTS:
        button(output.title, output.make, output.file, output.mime, output.obstacle(result))
    button("Patch table (CSV)", _table, "patches.csv", "text/csv", "")


def _table(result: SlideResult) -> bytes:
    return download_bytes(
        cell_table(result.finer) if result.finer else patch_table(result.analysis)
    )
