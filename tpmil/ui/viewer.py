"""The slide viewer, as a page uses it. Its script is static/viewer.js."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from tpmil.analysis.result import Analysis
from tpmil.analysis.review import Review
from tpmil.export.wording import probability
from tpmil.slides.coordinates import from_scan, to_scan
from tpmil.slides.slide import Slide
from tpmil.ui import components, finer, label, session
from tpmil.ui.drafts import Draft
from tpmil.ui.payload import slide_payload
from tpmil.workspace.library import Entry
from tpmil.workspace.results import summary_of
from tpmil.workspace.task import Task
from tpmil.workspace.worklist import STATUSES
from tpmil.workspace.workspace import workspace


def slide_viewer(
    entry: Entry,
    task: Task,
    slide: Slide,
    analysis: Analysis | None,
    draft: Draft,
    reviews: list[Review],
    step: Callable[[int], None],
) -> None:
    def keep_regions(sent: dict[str, Any]) -> None:
        if sent["slide"] == entry.key:
            corners = (from_scan(region, slide.bounds).tolist() for region in sent["regions"])
            draft.regions = [[(x, y) for x, y in region] for region in corners]

    key, patch = st.session_state.pop("goal", (None, None))
    state, summary = workspace().analyses.state(task.key), summary_of(task)
    verdict = STATUSES[summary.status if summary else "new"]
    if summary and summary.prediction:
        verdict = f"{summary.prediction}, {probability(summary.probabilities[summary.prediction])}"
    data = {
        "slide": {"key": entry.key, "url": workspace().show(task), **slide_payload(slide)},
        "caption": f"{entry.name} · {verdict}",
        "patch": patch if key == entry.key else None,
        "working": bool(state and state.active),
        "regions": [to_scan(region, slide.bounds).tolist() for region in draft.marked(reviews)],
        "finer": finer.offer(task, analysis),
        "label": label.offer(task, slide),
    }
    handlers: dict[str, Any] = {
        "step": step,
        "regions": keep_regions,
        "finer": partial(finer.answer, task),
        "label": label.ask,
    }
    components.mount("viewer", "viewer", data, patch=session.ask_for_patch, **handlers)
