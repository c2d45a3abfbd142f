"""The worklist: every slide of the folder, with its prediction and its review."""

import streamlit as st

from tpmil.ui import bar, choosers, markup, session, worklist
from tpmil.workspace.models import cached_run
from tpmil.workspace.worklist import rows_of, select
from tpmil.workspace.workspace import workspace

row = bar.folder_and_model()
choice = session.choice()
sheet = choice.sheet.name if choice.sheet else "Add labels"
if row.button(markup.plain(sheet), "choose-sheet", icon=":material/table:"):
    choosers.choose_sheet()
features = choice.features.name if choice.features else "Add features"
if row.button(markup.plain(features), "choose-features", icon=":material/data_array:"):
    choosers.choose_features()

entries = bar.entries()
model = cached_run(choice.model).model
wanted = worklist.filters(model)
working = bool(len(workspace().analyses))


@st.fragment(run_every=2 if working else None)
def listing() -> None:
    if working and not len(workspace().analyses):
        st.rerun()
    rows = rows_of(workspace(), choice, entries)
    shown = select(rows, **wanted)
    worklist.queue_line(rows, len(shown))
    worklist.table(shown, model, any(entry.label for entry in entries))


listing()
