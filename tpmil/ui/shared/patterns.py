"""A folder's tissue patterns on a page: waiting for them, and finding them again."""

from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from tpmil.cohort.records import SlideRecord
from tpmil.phrases import counted
from tpmil.pipeline.patterns import WIDE, FindPatternsJob
from tpmil.ui.shared.waiting import finish, start, wait_for
from tpmil.ui.state import address, session
from tpmil.ui.state.library import library
from tpmil.ui.state.queues import queues

_CANDIDATES = 100  # Far more slides than are sampled, and few enough to plan at every click.


def job(records: list[SlideRecord]) -> FindPatternsJob:
    """It starts with the open slide, whose map is waited for."""
    keys, opened = [record.key for record in records], address.get("slide", "")
    first = keys.index(opened) if opened in keys else 0
    spread = (records[first:] + records[:first])[:: 1 + len(records) // _CANDIDATES]
    return FindPatternsJob(tuple(session.tasks(spread)))


def need(records: list[SlideRecord]) -> None:
    """The page ends here while the tab's patterns are being found."""
    if session.run().model.is_pending:
        finish(queues().analyses, job(records))


def wait(records: list[SlideRecord]) -> DeltaGenerator:
    """Their progress, as a row to add to, for a page that has something to show meanwhile."""
    start(queues().analyses, finding := job(records))
    row = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    with row:
        wait_for(queues().analyses, finding, cancellable=True)
    return row


def show() -> None:
    session.choose(replace(session.project(), model=None))


def origin(records: list[SlideRecord]) -> None:
    """Say how much of the folder the patterns come from, and offer to find them in more of it."""
    run, queue = session.run(), queues().analyses
    sampled = run.model.description.slides or 0
    # Only its key is needed until it is asked for, and a folder may have a thousand slides.
    state = queue.state(FindPatternsJob(tuple(session.tasks(records[:1])), again=True).key)
    if state and state.phase != "cancelled":
        wait_for(queue, _again(records), cancellable=True)
        return
    with st.expander(
        f"Patterns found in {sampled:,} of {counted(len(records), 'slide')}", type="compact"
    ):
        st.caption("The same patterns are used for every slide of the folder, including new ones.")
        if library().is_shared:  # One visitor must not change the maps of another.
            return
        slides = counted(min(WIDE.slides, len(records)), "slide")
        st.caption(
            "If they miss some kinds of tissue, find them again in a larger sample: up to "
            f"{WIDE.patches:,} patches from {slides}. Their numbers and colours will change."
        )
        if st.button("Find them again"):
            queue.submit([_again(records)], first=True)
            st.rerun()


def _again(records: list[SlideRecord]) -> FindPatternsJob:
    return FindPatternsJob(tuple(session.tasks(records)), again=True)
