"""Galleries of patches, and what a click on one does: open it, or find its like."""

from collections.abc import Iterable, Sequence

import streamlit as st

from tpmil.cohort.records import SlideRecord
from tpmil.pipeline.slide.task import SlideTask
from tpmil.pipeline.views.jobs import without_encoding
from tpmil.pipeline.views.similar import SimilarPatchesJob
from tpmil.ui.server.served import url_of
from tpmil.ui.shared import components, markup
from tpmil.ui.shared.waiting import view_or_progress
from tpmil.ui.state import blind, session


def slide_link(task: SlideTask) -> dict[str, str | None]:
    """What a script needs to name a slide, open it and fetch its pictures."""
    record = task.record
    return {"key": record.key, "name": record.name, "url": url_of(task) if record.slide else None}


def gallery(key: str, tasks: Sequence[SlideTask], spots: Iterable[tuple[int, int]]) -> None:
    """`spots` are pairs of a number in `tasks` and a patch of that slide."""
    tiles = [{**slide_link(tasks[number]), "patch": patch} for number, patch in spots]
    components.mount("shared/gallery", key, {"tiles": tiles}, patch=session.ask_for_patch)


def answer_clicks(records: list[SlideRecord]) -> None:
    """Do what a click on a patch asked for. Every page with patches on it calls this."""
    if st.session_state.get("asked_on") != st.context.url:
        _forget()  # The user has left that page.
    asked = st.session_state.get("asked")
    if asked and asked["action"] == "open":
        del st.session_state.asked
        session.open_in_viewer(asked["slide"], asked["patch"])
    if asked:
        _similar(records, asked["slide"], asked["patch"])


def _forget() -> None:
    st.session_state.pop("asked", None)


@st.dialog("Similar patches", width="large", on_dismiss=_forget)
def _similar(records: list[SlideRecord], key: str, patch: int) -> None:
    if st.session_state.get("asked") != {"action": "similar", "slide": key, "patch": patch}:
        st.rerun()  # A patch in this dialog was clicked.
    tasks = without_encoding([task for task in session.tasks(records) if not blind.is_hidden(task)])
    own = next((n for n, task in enumerate(tasks) if task.record.key == key), None)
    if own is None:
        _forget()
        st.rerun()
    job = SimilarPatchesJob(tasks, session.run().model, own, patch)
    if not (found := view_or_progress(job)):
        return
    matches = list(zip(found.slides.tolist(), found.patches.tolist(), strict=True))
    left, right = st.columns([1, 5], gap="medium")
    with left:
        markup.show("shared/heading.html", text="This patch")
        gallery("similar-query", tasks, [(own, patch)])
    with right:
        markup.show("shared/heading.html", text="In this slide")
        gallery("similar-here", tasks, [match for match in matches if match[0] == own])
        markup.show(
            "shared/heading.html", text=f"In the other analysed slides ({len(tasks) - 1:,})"
        )
        gallery("similar-elsewhere", tasks, [match for match in matches if match[0] != own])
        order = "Closest first, as the model sees them. Click one to open it in the viewer."
        st.caption(markup.plain(" ".join([order, *found.notes])))
