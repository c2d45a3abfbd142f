"""The viewer's finer map, on the server's side. Its script is finer.js."""

from typing import Any

import streamlit as st

from tpmil.analysis.scoring import Analysis
from tpmil.pipeline.slide.finer_map import FinerJob, obstacle
from tpmil.pipeline.slide.task import SlideTask
from tpmil.ui.server.served import url_of
from tpmil.ui.state import address
from tpmil.ui.state.queues import queues

_UNANALYSED = "The slide must be analysed first."


def overlap_of(view: dict[str, str]) -> float:
    """That of the finer map that the tab shows, where there is one. 0 is for none."""
    return {"0": 0, "0.75": 0.75}.get(view.get("overlap", ""), 0.5)


def choose_overlap(overlap: float) -> None:
    address.put("overlap", overlap, 0.5)


def offer(task: SlideTask, analysis: Analysis | None) -> dict[str, Any]:
    return {
        "overlap": overlap_of(address.view()),
        "job": f"api/jobs/{FinerJob(task).key}",
        "obstacle": obstacle(task, analysis) if analysis else task.refusal or _UNANALYSED,
        # Tells the script that its request has reached the queue, however quickly the job ends.
        "answered": st.session_state.get("finer-request"),
    }


def answer(task: SlideTask, request: dict[str, Any]) -> None:
    """Start refining the request's `patches`, or all, at its `overlap`. With none, cancel."""
    st.session_state["finer-request"] = request["number"]
    if request["slide"] != url_of(task):
        return  # The reader has moved on, and these are another slide's patches.
    if overlap := request.get("overlap"):
        patches = request.get("patches")
        job = FinerJob(task, overlap, None if patches is None else tuple(patches))
        queues().analyses.submit([job], first=True)
    else:
        queues().analyses.cancel([FinerJob(task).key])
