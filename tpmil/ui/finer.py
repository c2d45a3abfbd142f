"""The viewer's finer map, on the server's side. Its script is static/finer.js."""

from typing import Any

import streamlit as st

from tpmil.analysis.result import Analysis
from tpmil.workspace.refining import FinerJob, obstacle
from tpmil.workspace.task import Task
from tpmil.workspace.workspace import workspace


def offer(task: Task, analysis: Analysis | None) -> dict[str, Any]:
    return {
        "job": f"api/jobs/{FinerJob(task).key}",
        "obstacle": obstacle(task, analysis) if analysis else "The slide must be analysed first.",
        # Tells the script that its request has reached the queue, however quickly the job ends.
        "answered": st.session_state.get("finer-request"),
    }


def answer(task: Task, request: dict[str, Any]) -> None:
    """Start refining the request's `patches`, or all, at its `overlap`. With none, cancel."""
    st.session_state["finer-request"] = request["number"]
    if request["slide"] != workspace().show(task):
        return  # The reader has moved on, and these are another slide's patches.
    if overlap := request.get("overlap"):
        patches = request.get("patches")
        job = FinerJob(task, overlap, None if patches is None else tuple(patches))
        workspace().analyses.submit([job], first=True)
    else:
        workspace().analyses.cancel([FinerJob(task).key])
