"""The worklist: every slide of the folder, with its prediction and its review."""

from tpmil.ui.shared import choosers, markup, patterns, toolbar
from tpmil.ui.slides import worklist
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

records = toolbar.records()
model = session.run().model
labelled = any(record.label for record in records)
if labelled and model.classes and not any(record.label in model.classes for record in records):
    text = "None of the sheet's labels is a class of this model."
    markup.notice(f"{text} To say what they mean, press the sheet's button above.", "warning")

rows = rows_of(session.tasks([*records, *session.vanished(records)]), queues().analyses)
wanted = worklist.filters(model, labelled)
shown = select(rows, **wanted)
line = patterns.wait(records) if model.is_pending else worklist.queue_line(rows, len(shown))
worklist.downloads(line, rows, wanted, model)
worklist.table(shown, model, labelled)
queues().prepare_umap()
