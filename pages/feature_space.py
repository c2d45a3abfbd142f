"""A UMAP of the slide's patches around the prototypes."""

import streamlit as st

from tpmil.export.case import Case
from tpmil.export.figures import umap_figure
from tpmil.export.layers import layers
from tpmil.ui import bar, markup, session
from tpmil.ui.waiting import start, wait_for
from tpmil.workspace.models import cached_run
from tpmil.workspace.results import AnalyseJob, EmbedJob, analysis_of, summary_of
from tpmil.workspace.workspace import workspace

row = bar.folder_and_model()
entry = bar.slide_picker(row, bar.entries())
task = workspace().task(session.choice(), entry)

if not (summary := summary_of(task)):
    start(workspace().analyses, AnalyseJob(task))
    wait_for(workspace().analyses, AnalyseJob(task), cancellable=True)
    st.stop()
if not (analysis := analysis_of(task)):
    markup.empty("Nothing to show", summary.message)
    st.stop()
if not (embedding := EmbedJob(task).result()):
    start(workspace().others, EmbedJob(task))
    wait_for(workspace().others, EmbedJob(task))
    st.stop()

case = Case(analysis, cached_run(task.model))
options = {layer.title: layer for layer in layers(case)[:-1]}
layer = options[
    row.selectbox(
        "Colour by", options, min(1, len(options) - 1), width=240, label_visibility="collapsed"
    )
]
st.plotly_chart(umap_figure(case, embedding, layer), theme=None, height=600)
