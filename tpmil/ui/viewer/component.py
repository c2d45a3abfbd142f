"""The slide viewer, as a page uses it. Its script is viewer.js."""

from functools import partial
from typing import Any

import streamlit as st

from tpmil.analysis.scoring import Analysis
from tpmil.cohort.records import SlideRecord
from tpmil.model.model import MAP_TITLES
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render.wording import UNCHECKED_BRIEFLY, not_ruled_out, probability, rivals
from tpmil.slides.slide import Slide
from tpmil.store.keys import fingerprint, key_of
from tpmil.ui.regions import listing
from tpmil.ui.server.payload import slide_payload
from tpmil.ui.server.served import url_of
from tpmil.ui.shared import components
from tpmil.ui.slides.rows import STATUSES
from tpmil.ui.state import blind, session
from tpmil.ui.state.queues import queues
from tpmil.ui.viewer import finer, label


def slide_keys(records: list[SlideRecord]) -> None:
    """N and P stand apart from the viewer, so that they also lead past a slide that cannot open."""
    components.mount(
        "viewer/steps", "steps", {}, step=lambda sent: session.step(records, sent["by"])
    )


def slide_viewer(
    task: SlideTask, slide: Slide, analysis: Analysis | None, records: list[SlideRecord]
) -> None:
    record = task.record
    key, patch = st.session_state.pop("goal", (None, None))
    state, outcome = queues().analyses.state(task.key), task.outcome()
    verdict = STATUSES[outcome.status if outcome else "new"]
    if outcome and outcome.prediction:
        verdict = f"{outcome.prediction}, {probability(outcome.probabilities[outcome.prediction])}"
        if others := rivals(outcome.not_ruled_out, task.model):
            verdict += f". {not_ruled_out(others)}"
        if task.model.is_unchecked:
            verdict += f" · {UNCHECKED_BRIEFLY}"
    elif analysis and not analysis.gives_verdict:
        verdict = f"{MAP_TITLES[analysis.method]}, with no prediction"
    elif blind.is_hidden(task):
        verdict = "Reading blind"
    data: dict[str, Any] = {
        "slide": {
            "key": record.key,
            "name": record.name,
            "url": url_of(task),
            "picture": key_of(record.key, fingerprint(slide.path), slide.mpp),
            "model": task.model.key,
            **slide_payload(slide),
        },
        "caption": f"{record.name} · {verdict}",
        "patch": patch if key == record.key else None,
        "working": bool(state and state.active),
        "regions": listing.offer(task, records),
        "finer": finer.offer(task, analysis),
        "label": label.offer(task, slide),
    }
    handlers: dict[str, Any] = {
        "overlap": finer.choose_overlap,
        "finer": partial(finer.answer, task),
        "label": label.ask,
        "saved": lambda _: None,
    }
    components.mount("viewer/viewer", "viewer", data, patch=session.ask_for_patch, **handlers)
