"""The slide viewer, as a page uses it. Its script is viewer.js."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from tpmil.analysis.review import Review
from tpmil.analysis.scoring import Analysis
from tpmil.pipeline.task import SlideTask
from tpmil.render.wording import probability
from tpmil.slides.coordinates import from_scan, to_scan
from tpmil.slides.slide import Slide
from tpmil.ui.server.payload import slide_payload
from tpmil.ui.server.served import url_of
from tpmil.ui.shared import components
from tpmil.ui.slides.rows import STATUSES
from tpmil.ui.state import session
from tpmil.ui.state.queues import queues
from tpmil.ui.viewer import finer, label
from tpmil.ui.viewer.drafts import Draft


def slide_viewer(
    task: SlideTask,
    slide: Slide,
    analysis: Analysis | None,
    draft: Draft,
    reviews: list[Review],
    step: Callable[[int], None],
) -> None:
    record = task.record

    def keep_regions(sent: dict[str, Any]) -> None:
        if sent["slide"] == record.key:
            corners = (from_scan(region, slide.bounds).tolist() for region in sent["regions"])
            draft.regions = [[(x, y) for x, y in region] for region in corners]

    key, patch = st.session_state.pop("goal", (None, None))
    state, outcome = queues().analyses.state(task.key), task.outcome()
    verdict = STATUSES[outcome.status if outcome else "new"]
    if outcome and outcome.prediction:
        verdict = f"{outcome.prediction}, {probability(outcome.probabilities[outcome.prediction])}"
    data = {
        "slide": {"key": record.key, "url": url_of(task), **slide_payload(slide)},
        "caption": f"{record.name} · {verdict}",
        "patch": patch if key == record.key else None,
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
    components.mount("viewer/viewer", "viewer", data, patch=session.ask_for_patch, **handlers)
