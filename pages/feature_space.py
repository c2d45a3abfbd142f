"""A UMAP of the slide's patches around the prototypes."""

import streamlit as st

from tpmil.export import wording
from tpmil.export.case import Case
from tpmil.export.figures import umap_figure
from tpmil.export.layers import layers
from tpmil.ui import bar, markup, session
from tpmil.ui.waiting import finish
from tpmil.workspace.models import cached_run
from tpmil.workspace.results import AnalyseJob, EmbedJob, analysis_of, summary_of
from tpmil.workspace.workspace import workspace

row = bar.folder_and_model()
entry = bar.slide_picker(row, bar.entries())
task = workspace().task(session.choice(), entry)

summary = summary_of(task) or finish(workspace().analyses, AnalyseJob(task))
analysis = analysis_of(task)
if not analysis:
    markup.empty("Nothing to show", summary.message)
    st.stop()
embedding = EmbedJob(task).result() or finish(workspace().others, EmbedJob(task))
case = Case(analysis, cached_run(task.model))

columns = st.container(horizontal=True, key="columns")
plot, side = columns.container(key="plot"), columns.container(key="side", width=340)
with side:
    maps = {layer.title: layer for layer in layers(case) if layer.key != "tissue"}
    layer = maps[st.selectbox("Colour by", maps, 1 if analysis.prototypes else 0)]
    markup.show(
        "umap.html",
        analysis=analysis,
        caption=layer.caption,
        reference=len(embedding.reference),
        absent=wording.NO_PROTOTYPES,
        synthetic=wording.SYNTHETIC,
    )
figure = umap_figure(case, embedding, layer)
plot.plotly_chart(
    figure, theme=None, height="stretch", config={"displaylogo": False, "scrollZoom": True}
)
