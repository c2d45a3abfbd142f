"""A UMAP of patches around the prototypes, linked to their tissue."""

import streamlit as st

from tpmil.ui import bar, feature_space, markup, patches, session
from tpmil.ui.explorer import explorer
from tpmil.workspace.models import cached_run

row = bar.folder_and_model()
entries = bar.entries()
patches.answer_clicks(entries)
chosen, run = feature_space.scope(row, entries), cached_run(session.choice().model)
slides = list(chosen)

row = st.container(
    horizontal=True, wrap=False, vertical_alignment="center", gap="xsmall", key="choices"
)
colour, values = feature_space.colour_choice(row, run, slides)
plots = feature_space.plots(feature_space.jobs(row, run, list(chosen.values())))
feature_space.table_download(row, plots[0], slides)
wanted = len(entries) if st.session_state.scope == "All slides" else len(slides)
row.caption(markup.plain(feature_space.summary(plots[0], run, wanted)), wrap=True)

# A column of the sheet is measured as it is coloured, which is how batch effects show.
by_column = values and colour not in ("Slide", "True label")
groups = (colour, values) if by_column else ("true label", [entry.label for entry in slides])
explorer(plots, slides, feature_space.layer_of(colour, values, plots[0].cloud, run), groups)
