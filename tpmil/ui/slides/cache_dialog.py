"""The cache, as its owner sees it: how large it is, and a way to clear it."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from tpmil.phrases import amount
from tpmil.store import cache
from tpmil.ui.shared import markup
from tpmil.ui.state.library import library
from tpmil.ui.state.queues import queues


def cache_button(row: DeltaGenerator) -> None:
    """Not for visitors: the cache holds hours of work, on folders that are not theirs too."""
    if not library().is_shared and row.button("Cache", "cache", icon=":material/hard_drive:"):
        _dialog()


@st.dialog("The cache")
def _dialog() -> None:
    size, busy = cache.size(), len(queues().analyses) > 0
    st.progress(
        min(1.0, size / cache.limit()), f"It holds {amount(size)} of {amount(cache.limit())}."
    )
    st.caption(
        "Features, results and plots are kept, so that no slide is analysed twice. Past the limit, "
        "the oldest features go first. Once it is cleared, the slides of every folder must be "
        "analysed again. Reviews and settings are not part of it, and stay."
    )
    if busy:
        markup.notice("Slides are being analysed. Stop them first, or let them finish.", "warning")
    if st.button("Clear the cache", type="primary", disabled=busy or not size):
        cache.clear()
        st.rerun()
