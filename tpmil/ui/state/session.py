"""What one browser tab has open: its project and its slide."""

from dataclasses import asdict
from itertools import compress

import streamlit as st

from tpmil.cohort.records import SlideRecord
from tpmil.files import at_once
from tpmil.model.run import Run
from tpmil.pipeline.slide.task import SlideTask
from tpmil.ui.shared import markup
from tpmil.ui.state import address, blind, reader
from tpmil.ui.state.history import history
from tpmil.ui.state.library import library
from tpmil.ui.state.project import Project
from tpmil.ui.state.queues import queues

_UNKNOWN = "This link names {} that has not been opened here, so another is shown."


def project() -> Project:
    fields = address.get("project", private=True)
    # In a shared app, an old link of the owner's must not even name their private files.
    if isinstance(fields, dict) and history().may_show(found := Project.from_json(fields)):
        return found
    if "project" in address.view():
        markup.notice(_UNKNOWN.format("a folder"), "warning")
    address.put("project", asdict(found := history().default_project), private=True)
    return found


def choose(new: Project) -> None:
    visit(new)
    history().remember(new)


def visit(new: Project) -> None:
    """Open it in this tab alone. Its folder keeps the sheet and the model that the user chose."""
    if new.slides != project().slides:
        for name in "slide", "order", "search", "which":
            address.put(name, None)
        st.session_state.pop("order", None)
    address.put("project", asdict(new), private=True)


def run() -> Run:
    chosen = project()
    return library().run(chosen.model) if chosen.model else library().patterns(chosen)


def tasks(records: list[SlideRecord]) -> list[SlideTask]:
    """These slides under the tab's model, as far as its reader may see them."""
    return blind.screen_tasks(queues().tasks(run(), records))


def vanished(records: list[SlideRecord]) -> list[SlideRecord]:
    """The slides that this tab has listed before, and whose files have gone since."""
    name = f"seen-{project().slides}"
    listed, absent = st.session_state.get(name, ([], []))
    if records is not listed:
        present = {record.key for record in records}
        absent = [record for record in (*absent, *listed) if record.key not in present]
        st.session_state[name] = records, absent
    return list(compress(absent, at_once(lambda record: not record.source.exists(), absent)))


def open_record(records: list[SlideRecord]) -> SlideRecord:
    """The open slide: at first, the one that was open last time or else the folder's first."""
    wanted = address.get("slide", "")
    by_key = {record.key: record for record in records}
    record = by_key.get(wanted or history().last_slide, records[0])
    if wanted and wanted not in by_key and wanted not in (gone.key for gone in vanished(records)):
        markup.notice(_UNKNOWN.format("a slide"), "warning")
    address.put("slide", record.key)
    history().note_visit(record.key)
    if st.session_state.get("opened") != record.key:
        st.session_state.opened = history().last_slide = record.key
    return record


def open_in_viewer(key: str, patch: int | None = None) -> None:
    """Go to the viewer, on the slide with this key, and there fly to `patch`."""
    address.put("slide", key)
    st.session_state.goal = key, patch
    st.switch_page("pages/viewer.py")


def ask_for_patch(request: dict[str, object]) -> None:
    """Note a click on a patch: its `action`, `slide` and `patch`, for `galleries.answer_clicks`."""
    st.session_state.update(asked=request, asked_on=st.context.url)


def keep_order(records: list[SlideRecord]) -> None:
    """Note how the worklist shows the slides. It is stored only once the viewer needs it."""
    st.session_state.order = [record.key for record in records]


def in_order(records: list[SlideRecord]) -> list[SlideRecord]:
    """As the worklist last showed them, if the open slide was among them."""
    if reader.is_blind():  # That order may be the model's, or its filter another reader's.
        return records
    by_key = {record.key: record for record in records}
    if "order" in st.session_state:
        address.put("order", st.session_state.pop("order"), list(by_key), private=True)
    listed = [key for key in address.get("order", [], private=True) if key in by_key]
    return [by_key[key] for key in listed] if address.get("slide", "") in listed else records


def step(records: list[SlideRecord], by: int) -> None:
    keys, key = [record.key for record in in_order(records)], address.get("slide", "")
    place = keys.index(key) + by if key in keys else 0
    address.put("slide", keys[min(max(place, 0), len(keys) - 1)])
