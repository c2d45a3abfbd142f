"""The worklist: every slide of the folder, with its prediction and its review."""

from tpmil.ui import bar, choosers, markup, session, storage, worklist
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
storage.cache_button(row)

entries = bar.entries()
model = cached_run(choice.model).model
rows = rows_of(workspace(), choice, entries)
shown = select(rows, **worklist.filters(model))
worklist.queue_line(rows, len(shown))
worklist.table(shown, model, any(entry.label for entry in entries))
workspace().warm_up()
