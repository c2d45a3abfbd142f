"""Galleries of patches, and what a click on one does: open it, or find its like."""

from collections.abc import Iterable, Sequence

import streamlit as st

from tpmil.ui import components, markup, session
from tpmil.ui.waiting import start, wait_for
from tpmil.workspace.cohort import IndexJob
from tpmil.workspace.library import Entry
from tpmil.workspace.task import Task
from tpmil.workspace.workspace import workspace

_MATCHES = 10


def gallery(
    key: str, slides: Sequence[tuple[Entry, Task]], spots: Iterable[tuple[int, int]]
) -> None:
    """`spots` are pairs of a number in `slides` and a patch of that slide."""
    tiles = []
    for number, patch in spots:
        entry, task = slides[number]
        url = workspace().show(task) if task.slide else None
        tiles.append({"key": entry.key, "name": entry.name, "url": url, "patch": patch})
    components.mount("gallery", key, {"tiles": tiles}, patch=session.ask_for_patch)


def answer_clicks(entries: list[Entry]) -> None:
    """Do what a click on a patch asked for. Every page with patches on it calls this."""
    if st.session_state.get("asked_on") != st.context.url:
        _forget()  # The user has left that page.
    asked = st.session_state.get("asked")
    if asked and asked["action"] == "open":
        del st.session_state.asked
        session.open_in_viewer(asked["slide"], asked["patch"])
    if asked:
        _similar(entries, asked["slide"], asked["patch"])


def _forget() -> None:
    st.session_state.pop("asked", None)


@st.dialog("Similar patches", width="large", on_dismiss=_forget)
def _similar(entries: list[Entry], key: str, patch: int) -> None:
    if st.session_state.get("asked") != {"action": "similar", "slide": key, "patch": patch}:
        st.rerun()  # A patch in this dialog was clicked.
    slides = list(workspace().at_hand(session.choice(), entries).items())
    own = next((n for n, (entry, _) in enumerate(slides) if entry.key == key), None)
    if own is None:
        _forget()
        st.rerun()
    index = IndexJob(tuple(task for _, task in slides))
    if not index.done:
        start(workspace().others, index)
        wait_for(workspace().others, index)
        return
    found = index.search(own, patch, _MATCHES)
    left, right = st.columns([1, 5], gap="medium")
    with left:
        markup.show("heading.html", text="This patch")
        gallery("similar-query", slides, [(own, patch)])
    with right:
        others = f"In the other analysed slides ({len(slides) - 1:,})"
        for where, title in ("here", "In this slide"), ("elsewhere", others):
            best = found[(found.slide == own) == (where == "here")].head(_MATCHES)
            markup.show("heading.html", text=title)
            gallery(f"similar-{where}", slides, zip(best.slide, best.patch, strict=True))
        st.caption("Closest first, as the model sees them. Click one to open it in the viewer.")
