"""The worklist: every slide of the folder, with its prediction and its review."""

from functools import partial

from tpmil.ui.shared import choosers, markup, patterns, toolbar
from tpmil.ui.slides import worklist
from tpmil.ui.slides.row_cache import row_cache
from tpmil.ui.slides.rows import select
from tpmil.ui.state import session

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
    text = "None of the sheet’s labels is a class of this model."
    markup.notice(
        f"{text} To match them to its classes, press the button with the sheet’s name.", "warning"
    )

slides, rows = [*records, *session.vanished(records)], row_cache(project, session.run())
wanted = worklist.filters(model, labelled)
view = rows.view(slides, partial(select, **wanted), worklist.page_number(wanted))
line = patterns.wait(records) if model.is_pending else worklist.queue_line(view, len(slides))
if model.is_pending and view.unread:
    with line:
        worklist.reading(view, len(slides))
worklist.downloads(line, view, partial(rows.all_afresh, slides), wanted, model)
worklist.table(view, model, labelled)
