"""The slide under its maps, with the evidence beside it."""

from functools import partial

import streamlit as st

from tpmil.export.case import Case
from tpmil.ui import bar, markup, panels, patches, session
from tpmil.ui.drafts import draft_of
from tpmil.ui.reviewing import review_form
from tpmil.ui.routes import open_for_viewing
from tpmil.ui.viewer import slide_viewer
from tpmil.ui.waiting import device_name, start, wait_for
from tpmil.workspace.cohort import forget
from tpmil.workspace.models import cached_run
from tpmil.workspace.results import AnalyseJob, analysis_of, summary_of
from tpmil.workspace.reviews import reviews_of
from tpmil.workspace.workspace import workspace

row = bar.folder_and_model()
entries = bar.entries()
patches.answer_clicks(entries)
entry = bar.slide_picker(row, entries)
row.caption(f"Runs on {markup.plain(device_name())}", text_alignment="right")

task = workspace().task(session.choice(), entry)
slide, job, summary = open_for_viewing(task), AnalyseJob(task), summary_of(task)
needs_scale = bool(slide and slide.mpp is None and not entry.features)
if not summary and not needs_scale:
    start(workspace().analyses, job)
workspace().warm_up()
analysis, reviews = analysis_of(task) if summary else None, reviews_of(entry.source)
draft = draft_of(entry)
case = Case(analysis, cached_run(task.model), slide, *reviews[:1]) if analysis else None

columns = st.container(horizontal=True, key="columns")
with columns.container(key="stage"):
    if slide:
        slide_viewer(entry, task, slide, analysis, draft, reviews, partial(session.step, entries))
    else:
        markup.empty("No picture", "This slide is known only by its features.")

evidence, review, export = columns.container(key="side", width=340).tabs(
    ["Evidence", "Review", "Export"], key="side-tab"
)
with evidence:
    if case:
        panels.evidence(case, entry, draft)
        if case.analysis.lost:
            st.button("Try the damaged patches again", on_click=forget, args=(task,))
    elif slide and needs_scale:
        markup.notice(f"{slide.scale_note} Give its scale to analyse it.", "warning")
        panels.scale_form(slide)
    elif summary:
        markup.notice(summary.message, "warning")
    else:
        wait_for(workspace().analyses, job, cancellable=True)
    if slide and not needs_scale:
        scale = f"{slide.mpp:.4g} µm per pixel" if slide.mpp else "not known"
        with st.expander(f"Scale: {scale}", type="compact"):
            panels.scale_form(slide)
with review:
    shown = case.analysis.likeliest if case and panels.is_revealed(case, draft) else ""
    review_form(draft, task, shown, reviews)
with export:
    if case:
        panels.downloads(case)
    else:
        st.caption("There is nothing to export until the slide has been analysed.")
