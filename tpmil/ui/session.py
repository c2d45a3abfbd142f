"""What one browser tab has open. The address holds it too, so that it can be sent as a link."""

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from tpmil.ui import markup
from tpmil.workspace.library import Choice, Entry
from tpmil.workspace.models import model_key
from tpmil.workspace.workspace import workspace


def choice() -> Choice:
    return st.session_state.setdefault("choice", workspace().last_choice())


def choose(new: Choice) -> None:
    st.session_state.choice = new
    workspace().settings.remember(new)


def follow_address() -> None:
    """Open what the address names, if it came from a link or the back button."""
    slide, model = _address()
    # Any other run may report an address that we have changed since the browser asked for it.
    run = get_script_run_ctx()
    if not slide or ("opened" in st.session_state and not (run and run.is_history_navigation)):
        return
    if found := workspace().follow(choice(), slide, model):
        st.session_state.update(choice=found, slide=slide)
    else:
        text = "This link names a slide or a model that has not been opened here, so it shows "
        markup.notice(f"{text}another. Choose their folder, then follow it again.", "warning")


def open_entry(entries: list[Entry]) -> Entry:
    """The open slide, which is the first until another is chosen. It goes into the address."""
    entry = next((e for e in entries if e.key == st.session_state.get("slide")), entries[0])
    opened = st.session_state.get("opened")
    if opened and opened.key == st.session_state.slide != entry.key and not opened.source.exists():
        markup.notice(f"{opened.name} is no longer there, so {entry.name} is shown.", "warning")
    address = entry.key, model_key(choice().model)
    if address != _address():
        st.query_params.from_dict({"slide": address[0], "model": address[1]})
    st.session_state.update(slide=entry.key, opened=entry)
    return entry


def open_in_viewer(key: str, patch: int | None = None) -> None:
    """Go to the viewer, on the entry with this key, and there fly to `patch`."""
    address = {"slide": key, "model": model_key(choice().model)}
    st.session_state.update(slide=key, goal=(key, patch))
    st.switch_page("pages/viewer.py", query_params=address)


def ask_for_patch(request: dict[str, object]) -> None:
    """Note a click on a patch: its `action`, `slide` and `patch`, for `patches.answer_clicks`."""
    st.session_state.update(asked=request, asked_on=st.context.url)


def in_order(entries: list[Entry]) -> list[Entry]:
    """As the worklist last showed them, if the open slide was among them."""
    by_key = {entry.key: entry for entry in entries}
    listed = [key for key in st.session_state.get("order", []) if key in by_key]
    return [by_key[key] for key in listed] if st.session_state.get("slide") in listed else entries


def step(entries: list[Entry], by: int) -> None:
    keys = [entry.key for entry in in_order(entries)]
    place = keys.index(st.session_state.slide) + by
    st.session_state.slide = keys[min(max(place, 0), len(keys) - 1)]


def _address() -> tuple[str | None, str | None]:
    return st.query_params.get("slide"), st.query_params.get("model")
