"""The slide under its maps, with the evidence beside it."""

from functools import partial

import streamlit as st

from tpmil.features.devices import describe
from tpmil.pipeline.analyse import AnalyseJob
from tpmil.render.slide_result import SlideResult
from tpmil.store.reviews import reviews_of
from tpmil.ui.server.served import open_for_viewing
from tpmil.ui.shared import galleries, markup, toolbar
from tpmil.ui.shared.waiting import start, wait_for
from tpmil.ui.state import session
from tpmil.ui.state.queues import queues
from tpmil.ui.viewer import panels
from tpmil.ui.viewer.component import slide_viewer
from tpmil.ui.viewer.drafts import draft_of
from tpmil.ui.viewer.review_form import review_form

row = toolbar.folder_and_model()
records = toolbar.records()
galleries.answer_clicks(records)
record = toolbar.slide_picker(row, records)
row.caption(f"Runs on {markup.plain(describe(queues().device))}", text_alignment="right")

(task,) = session.tasks([record])
analysis = task.analysis()  # First, because a damaged one is dropped and must be made again.
slide, job, outcome = open_for_viewing(task), AnalyseJob(task), task.outcome()
needs_scale = bool(slide and slide.mpp is None and not record.features)
if not outcome and not needs_scale:
    start(queues().analyses, job)
queues().prepare_umap()
analysis, reviews, draft = analysis or task.analysis(), reviews_of(record.source), draft_of(record)
result = SlideResult(analysis, task.model, slide, *reviews[:1]) if analysis else None

columns = st.container(horizontal=True, key="columns")
with columns.container(key="stage"):
    if slide:
        slide_viewer(task, slide, analysis, draft, reviews, partial(session.step, records))
    else:
        markup.empty("No picture", "This slide is known only by its features.")

evidence, review, export = columns.container(key="side", width=340).tabs(
    ["Evidence", "Review", "Export"], key="side-tab"
)
with evidence:
    if result:
        panels.evidence(result, record, draft)
        if result.analysis.lost:
            panels.retry_lost(task)
    elif slide and needs_scale:
        markup.notice(f"{slide.scale_note} Give its scale to analyse it.", "warning")
        panels.scale_form(slide)
    elif outcome:
        markup.notice(outcome.message, "warning")
    else:
        wait_for(queues().analyses, job, cancellable=True)
    if slide and not needs_scale:
        scale = f"{slide.mpp:.4g} µm per pixel" if slide.mpp else "not known"
        with st.expander(f"Scale: {scale}", type="compact"):
            panels.scale_form(slide)
with review:
    shown = result.analysis.likeliest if result and panels.is_revealed(result, draft) else ""
    review_form(draft, task, shown, reviews)
with export:
    if result:
        panels.downloads(result)
    else:
        st.caption("There is nothing to export until the slide has been analysed.")
