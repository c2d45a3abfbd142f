"""How well a model did on slides that it had not seen, alone or beside others."""

import streamlit as st

from tpmil.render import evaluation_charts as charts
from tpmil.ui.evaluation import sections
from tpmil.ui.shared import markup

row = st.container(horizontal=True, gap="xsmall", key="toolbar")
folders = sections.picker(row)
if not folders:
    markup.end_with(
        "No results chosen",
        "Press “Add results”, and open the folder of a training run or of a validation.",
    )

sections.reports(row, folders)
evaluations = sections.read(folders)
if not evaluations:
    sections.outlines(folders)
    raise markup.PageEnd

sections.cautions(evaluations)
sections.scores(evaluations)
sections.classes(evaluations)

plots = {"ROC": charts.roc_figure, "Calibration": charts.calibration_figure}
if any(each.has_learning_curves for each in evaluations.values()):
    plots["Learning curves"] = charts.learning_figure
for column, (title, plot) in zip(st.columns(len(plots)), plots.items(), strict=True):
    with column:
        st.subheader(title)
        markup.chart(plot(evaluations))

sections.sites(evaluations)
sections.outlines(folders)
sections.maps(evaluations)

left, right = st.columns([2, 3], gap="large")
with left:
    st.subheader("Confusion matrix")
    markup.show("evaluation/confusion.html", evaluations=evaluations)
with right:
    st.subheader("Most confident mistakes")
    sections.mistakes(evaluations)
