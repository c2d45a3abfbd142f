"""What holds for the whole app and not for one tab: the device, Fast and the cache."""

import streamlit as st

from tpmil.features.devices import describe
from tpmil.phrases import amount
from tpmil.store import cache
from tpmil.ui.shared import markup
from tpmil.ui.state.library import library
from tpmil.ui.state.queues import queues


@st.dialog("Settings", on_dismiss="rerun")
def settings_dialog() -> None:
    st.markdown(f"Slides are analysed on the **{markup.plain(describe(queues().device))}**.")
    if queues().offers_fast:
        _fast_switch()
    # The cache holds hours of work, also on folders that are not a visitor's.
    if not library().is_shared:
        _cache()


def _fast_switch() -> None:
    st.session_state.fast = queues().fast  # Another tab may have changed it.
    st.toggle(
        "Fast", key="fast", on_change=lambda: setattr(queues(), "fast", st.session_state.fast)
    )
    st.caption(
        "Saves a third of the time or more on most CPUs, and can move a probability by a "
        "percentage point or two. It checks itself on each slide, and uses full precision where it "
        "would differ by more. A slide that has a result at full precision keeps it."
    )


def _cache() -> None:
    size, limit, busy = cache.size(), cache.limit(), len(queues().analyses) > 0
    st.progress(
        min(1.0, size / max(limit, 1)), f"The cache holds {amount(size)} of {amount(limit)}."
    )
    st.caption(
        "It keeps features, results and plots, so that no slide is analysed twice. Past the limit, "
        "the oldest features go first. Once it is cleared, every slide must be analysed again. "
        "Reviews and settings stay."
    )
    if busy:
        markup.notice("To clear it, stop the analyses or let them finish.")
    if st.button("Clear the cache", disabled=busy or not size):
        cache.clear()
        st.rerun()
