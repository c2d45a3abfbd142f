"""The worklist: every slide of the folder, with its prediction and its review."""

from tpmil.ui.shared import choosers, markup, toolbar
from tpmil.ui.slides import cache_dialog, worklist
from tpmil.ui.slides.rows import rows_of, select
from tpmil.ui.state import session
from tpmil.ui.state.queues import queues

row = toolbar.folder_and_model()
project = session.project()
sheet = project.sheet.name if project.sheet else "Add labels"
if row.button(markup.plain(sheet), "choose-sheet", icon=":material/table:"):
    choosers.choose_sheet()
features = project.features.name if project.features else "Add features"
if row.button(markup.plain(features), "choose-features", icon=":material/data_array:"):
    choosers.choose_features()
cache_dialog.cache_button(row)

records = toolbar.records()
model = session.run().model
rows = rows_of(session.tasks(records), queues().analyses)
shown = select(rows, **worklist.filters(model))
worklist.queue_line(rows, len(shown))
worklist.table(shown, model, any(record.label for record in records))
queues().prepare_umap()
