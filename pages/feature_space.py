"""A UMAP of patches around the prototypes, linked to their tissue."""

import streamlit as st

from tpmil.ui.feature_space import controls
from tpmil.ui.feature_space.explorer import explorer
from tpmil.ui.regions import marking
from tpmil.ui.shared import galleries, markup, patterns, toolbar
from tpmil.ui.state import address, session

row = toolbar.folder_and_model()
records = toolbar.records()
galleries.answer_clicks(records)
patterns.need(records)
marking.last_marking()
tasks, run = controls.scope(row, records), session.run()
slides = [task.record for task in tasks]

row = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="plot-choices")
colour, values = controls.colour_choice(row, run, tasks)
plots = controls.plots(controls.jobs(row, run, tasks))
controls.class_button(row, plots[0], records)
controls.table_download(row, plots, colour, values)
controls.restore_button(row, plots[0])
wanted = records if address.get("scope", "") == "All slides" else slides
caption = f"{controls.caption(plots[0], len(wanted))} {toolbar.not_analysed(wanted, tasks)}"
row.caption(markup.plain(caption), wrap=True)

# A column of the sheet is measured as it is coloured, which is how batch effects show.
by_column = values and colour not in ("Slide", "True label")
groups = (colour, values) if by_column else ("true label", [record.label for record in slides])
explorer(plots, controls.layer_of(colour, values, plots[0].embedding, run), groups)
