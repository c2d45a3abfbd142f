"""The row at the top of a page that says what is open, and changes it."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from tpmil.cohort.records import SlideRecord
from tpmil.phrases import listed
from tpmil.pipeline.slide.task import SlideTask
from tpmil.pipeline.views.jobs import without_encoding
from tpmil.store.database import damage_note
from tpmil.ui.shared import choosers, markup
from tpmil.ui.shared.settings_dialog import settings_dialog
from tpmil.ui.shared.waiting import wait_for, wait_unseen
from tpmil.ui.state import address, blind, reader, session
from tpmil.ui.state.demo import FIRST_SLIDE, DrawDemoJob
from tpmil.ui.state.library import library
from tpmil.ui.state.queues import queues


def folder_and_model() -> DeltaGenerator:
    """Draw the row, and return it for a page to add to."""
    project = session.project()
    row = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="toolbar")
    folder, model = choosers.folder_name(project.slides), choosers.model_name(project.model)
    if row.button(markup.plain(folder), "choose-slides", icon=":material/folder_open:"):
        choosers.choose_slides()
    if row.button(markup.plain(model), "choose-model", icon=":material/neurology:"):
        choosers.choose_model()
    if row.button("Settings", "settings", icon=":material/settings:"):
        settings_dialog()
    with row:
        reader.controls()
    return row


def records() -> list[SlideRecord]:
    """The chosen folder's slides. The page ends here if there are none, or no usable model."""
    project, model = session.project(), session.run().model
    drawing, listing = queues().prepare_demo(project, FIRST_SLIDE), library().listing(project)
    encodes = drawing or not all(record.features for record in listing.records)
    queues().warm_up(model.recipe if encodes else None)
    for warning in filter(None, [*blind.screen_warnings(listing.warnings), damage_note()]):
        markup.notice(warning, "warning")
    if gone := session.vanished(listing.records):
        names = listed(record.name for record in gone)
        markup.notice(f"No longer in the folder: {names}.", "warning")
    if not listing.records and drawing:
        markup.empty("Preparing the demo slides", "This takes a few seconds, the first time only.")
        with st.container(key="waiting"):
            wait_for(queues().demo, FIRST_SLIDE)
        raise markup.PageEnd
    if not listing.records:
        markup.end_with("No slides in this folder", "Choose another with the folder button above.")
    return blind.screen_records(listing.records)


def draw_other_demo_slides() -> None:
    """After a page has run, so that an analysis which it has asked for goes first."""
    job, demo = DrawDemoJob(), queues().demo
    is_turn = demo.state(job.key) or not (len(queues().analyses) or demo.state(FIRST_SLIDE.key))
    if is_turn and queues().prepare_demo(session.project(), job):
        wait_unseen(demo, job, every=3000)


def analysed(records: list[SlideRecord]) -> tuple[SlideTask, ...]:
    """The slides that a view of many can show. The page ends here if there are none."""
    found = without_encoding(session.tasks(records))
    if not found:
        markup.end_with("No slide has been analysed yet", "Press “Analyse all” on the Slides page.")
    return found


def not_analysed(records: list[SlideRecord], tasks: tuple[SlideTask, ...]) -> str:
    """Names the slides that a view of all cannot show."""
    shown = {task.record.key for task in tasks}
    names = [record.name for record in records if record.key not in shown]
    return f"Not analysed: {listed(names, 3)}." if names else ""


def slide_picker(row: DeltaGenerator, records: list[SlideRecord]) -> SlideRecord:
    record = session.open_record(records)
    names = {each.key: each.name for each in session.in_order(records)}
    keys, widget = list(names), f"slide-{record.key}"
    place = keys.index(record.key)

    def picked() -> None:
        # Streamlit also calls this when a browser that lags reports a list that has been replaced.
        if st.session_state.get(widget, record.key) != record.key:
            address.put("slide", st.session_state[widget])

    def arrow(title: str, icon: str, by: int) -> None:
        row.button(
            "",
            title.lower().replace(" ", "-"),
            help=title,
            icon=f":material/{icon}:",
            on_click=session.step,
            args=(records, by),
            disabled=not 0 <= place + by < len(keys),
        )

    row.selectbox(
        "Slide",
        keys,
        place,
        names.__getitem__,
        widget,
        on_change=picked,
        label_visibility="collapsed",
        width=330,
    )
    arrow("Previous slide", "chevron_left", -1)
    arrow("Next slide", "chevron_right", 1)
    row.caption(f"{place + 1:,} of {len(keys):,}", width="content")
    return record
