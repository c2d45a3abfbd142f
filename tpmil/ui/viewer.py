"""The slide viewer, as a page uses it. Its script is static/viewer.js."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from tpmil.analysis.review import Region
from tpmil.slides.coordinates import from_scan, to_scan
from tpmil.slides.slide import Slide
from tpmil.ui import components, session
from tpmil.ui.payload import slide_payload
from tpmil.workspace.library import Entry
from tpmil.workspace.reviews import reviews_of
from tpmil.workspace.task import Task
from tpmil.workspace.workspace import workspace


def regions_of(entry: Entry) -> list[Region]:
    """What is marked on a slide in this tab: at first, what its last review marked."""
    name = f"regions-{entry.key}"
    if name not in st.session_state:
        reviews = reviews_of(entry.source)
        st.session_state[name] = reviews[0].regions if reviews else []
    return st.session_state[name]


def slide_viewer(entry: Entry, task: Task, slide: Slide, step: Callable[[int], None]) -> None:
    def keep_regions(sent: dict[str, Any]) -> None:
        if sent["slide"] == entry.key:
            corners = (from_scan(region, slide.bounds).tolist() for region in sent["regions"])
            st.session_state[f"regions-{entry.key}"] = [list(map(tuple, c)) for c in corners]

    key, patch = st.session_state.pop("goal", (None, None))
    state = workspace().analyses.state(task.key)
    data = {
        "slide": {"key": entry.key, "url": f"api/{workspace().show(task)}", **slide_payload(slide)},
        "patch": patch if key == entry.key else None,
        "working": bool(state and state.active),
        "regions": [to_scan(region, slide.bounds).tolist() for region in regions_of(entry)],
    }
    components.mount(
        "viewer", "viewer", data, step=step, regions=keep_regions, patch=session.ask_for_patch
    )
