"""What one browser tab has open. The address holds it too, so that it can be sent as a link."""

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from tpmil.cohort.records import SlideRecord
from tpmil.model.run import Run
from tpmil.pipeline.task import SlideTask
from tpmil.ui.shared import markup
from tpmil.ui.state.history import history
from tpmil.ui.state.library import library
from tpmil.ui.state.project import Project
from tpmil.ui.state.queues import queues


def project() -> Project:
    if "project" not in st.session_state:
        st.session_state.project = history().last_project
    return st.session_state.project


def choose(new: Project) -> None:
    st.session_state.project = new
    history().remember(new)


def run() -> Run:
    return library().run(project().model)


def tasks(records: list[SlideRecord]) -> list[SlideTask]:
    """These slides under the tab's model."""
    return queues().tasks(run(), records)


def follow_address() -> None:
    """Open what the address names, if it came from a link or the back button."""
    slide, model = _address()
    # Any other run may report an address that we have changed since the browser asked for it.
    page = get_script_run_ctx()
    if not slide or ("opened" in st.session_state and not (page and page.is_history_navigation)):
        return
    if found := history().follow(project(), slide, model):
        st.session_state.update(project=found, slide=slide)
    else:
        text = "This link names a slide or a model that has not been opened here, so it shows "
        markup.notice(f"{text}another. Choose their folder, then follow it again.", "warning")


def open_record(records: list[SlideRecord]) -> SlideRecord:
    """The open slide, which is the first until another is chosen. It goes into the address."""
    record = next((e for e in records if e.key == st.session_state.get("slide")), records[0])
    opened = st.session_state.get("opened")
    if opened and opened.key == st.session_state.slide != record.key and not opened.source.exists():
        markup.notice(f"{opened.name} is no longer there, so {record.name} is shown.", "warning")
    address = record.key, run().key
    if address != _address():
        st.query_params.from_dict({"slide": address[0], "model": address[1]})
    st.session_state.update(slide=record.key, opened=record)
    return record


def open_in_viewer(key: str, patch: int | None = None) -> None:
    """Go to the viewer, on the slide with this key, and there fly to `patch`."""
    address = {"slide": key, "model": run().key}
    st.session_state.update(slide=key, goal=(key, patch))
    st.switch_page("pages/viewer.py", query_params=address)


def ask_for_patch(request: dict[str, object]) -> None:
    """Note a click on a patch: its `action`, `slide` and `patch`, for `galleries.answer_clicks`."""
    st.session_state.update(asked=request, asked_on=st.context.url)


def in_order(records: list[SlideRecord]) -> list[SlideRecord]:
    """As the worklist last showed them, if the open slide was among them."""
    by_key = {record.key: record for record in records}
    listed = [key for key in st.session_state.get("order", []) if key in by_key]
    return [by_key[key] for key in listed] if st.session_state.get("slide") in listed else records


def step(records: list[SlideRecord], by: int) -> None:
    keys = [record.key for record in in_order(records)]
    place = keys.index(st.session_state.slide) + by
    st.session_state.slide = keys[min(max(place, 0), len(keys) - 1)]


def _address() -> tuple[str | None, str | None]:
    return st.query_params.get("slide"), st.query_params.get("model")
