"""What a blind reader has in place of the worklist, whose columns and orders all tell something."""

import streamlit as st

from tpmil.cohort.records import SlideRecord
from tpmil.files import at_once
from tpmil.pipeline.case import patient_of
from tpmil.ui.server.served import url_of
from tpmil.ui.shared import components, markup, toolbar
from tpmil.ui.state import address, blind, reader, session

_MOST_ROWS = 200


def show() -> None:
    toolbar.folder_and_model()
    records = toolbar.records()
    answered = blind.opinions(records, recall=True)

    line = st.container(horizontal=True, vertical_alignment="center", gap="small")
    text = line.text_input(
        "Search",
        placeholder="Search",
        icon=":material/search:",
        label_visibility="collapsed",
        width=260,
        **address.widget("search", "", private=True),
    )
    unread = line.checkbox("Not read yet", **address.widget("unread", False))
    line.caption(
        f"You have read {len(answered):,} of {len(records):,}. The results of the others are "
        "hidden."
    )

    def passes(record: SlideRecord) -> bool:
        words = f"{record.name}\n{patient_of(record)}".casefold()
        return text.strip().casefold() in words and not (unread and record.source in answered)

    shown = list(filter(passes, records))
    if not shown:
        markup.end_with("No slide matches", "Clear the search or the filter to see more.")
    template, name = markup.macros("slides/reading_list.html"), reader.name()
    tasks = session.tasks(shown[:_MOST_ROWS])
    items = [
        template.row(task, patient_of(task.record), url, answered.get(task.record.source), name)
        for task, url in zip(tasks, at_once(url_of, tasks), strict=True)
    ]
    clicked = components.clickable("reading-list", "worklist reading", items, template.head())
    if len(shown) > _MOST_ROWS:
        st.caption(f"The first {_MOST_ROWS} are shown. Search or filter to reach the others.")
    if clicked:
        session.open_in_viewer(clicked)
