"""The slide under its maps, with the evidence beside it."""

import streamlit as st

from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.ui.regions.listing import region_classes
from tpmil.ui.regions.panel import region_list
from tpmil.ui.server.served import open_for_viewing
from tpmil.ui.shared import galleries, markup, patterns, toolbar
from tpmil.ui.shared.waiting import start
from tpmil.ui.state import address, blind, session
from tpmil.ui.state.queues import queues
from tpmil.ui.teach.panel import teach_panel
from tpmil.ui.viewer import case, corrections, downloads, hidden, panels
from tpmil.ui.viewer.component import slide_keys, slide_viewer
from tpmil.ui.viewer.review_form import review_form

row = toolbar.folder_and_model()
records = toolbar.records()
galleries.answer_clicks(records)
record = toolbar.slide_picker(row, records)
slide_keys(records)

(task,) = session.tasks([record])
analysis = task.analysis()  # First, because a damaged one is dropped and must be made again.
slide, outcome = open_for_viewing(task), task.outcome()
job = patterns.job(records) if task.model.is_pending else AnalyseJob(task)
needs_scale = bool(slide and slide.mpp is None and not task.record.features)
if blind.is_hidden(task):
    hidden.analyse(record)
elif not outcome and not needs_scale:
    start(queues().analyses, job)
analysis = analysis or task.analysis()
result = panels.result_of(task, slide, analysis, address.view()) if analysis else None

columns = st.container(horizontal=True, key="columns")
with columns.container(key="stage"):
    if slide:
        slide_viewer(task, slide, analysis, records)
    else:
        markup.empty("No picture", "This slide has a feature file, but no image.")

names = ["Evidence", "Regions", "Review", "Export"]
side = columns.container(key="side")
with side.container(key="patient"):
    case.panel(record, records)
evidence, regions, review, export = side.tabs(names, **address.widget("tab", names[0], names))
with evidence:
    if blind.is_hidden(task):
        markup.show("viewer/hidden.html")
    elif not task.model.gives_verdict:
        panels.next_steps(task.model)
    if result:
        panels.evidence(result, task)
    elif slide and needs_scale:
        markup.notice(f"{slide.scale_note} Give its scale to analyse it.", "warning")
    elif outcome:
        markup.notice(outcome.message, "warning")
    elif not blind.is_hidden(task):
        panels.waiting(job, task, slide)
    if task.model.is_patterns and not task.model.is_pending:
        patterns.origin(records)
    if slide and not task.record.features:
        corrections.ink_switch(slide, analysis, outcome)
    if slide:
        corrections.scale_form(
            slide, needs_scale or bool(outcome and outcome.status == "too_coarse")
        )
with regions:
    if address.get("tab", "") == "Regions":  # It asks after the whole folder's.
        teach_panel(task, records)
    region_list(task, records)
with review:
    shown = result.analysis.likeliest if result and result.is_revealed else ""
    review_form(task, shown, records)
with export:
    classes = region_classes(task, records)
    if result:
        downloads.buttons(task, result, classes)
    else:
        st.caption(task.refusal or "Until the slide is analysed, only regions can be exported.")
    downloads.regions_button(task, slide, classes)
