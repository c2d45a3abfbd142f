"""The form in which a reader answers the model. Its script, review.js, keeps the drafts."""

from datetime import datetime
from typing import Any

import streamlit as st

from tpmil.analysis.opinions import reader_of
from tpmil.analysis.review import Review, verdict_on
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError, explain
from tpmil.names import match_names, natural_order
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render import wording
from tpmil.store.keys import content_of
from tpmil.store.reviews import save_review
from tpmil.ui.server.served import task_of, url_of
from tpmil.ui.shared import components, markup
from tpmil.ui.shared.choosers import model_name
from tpmil.ui.state import blind, reader
from tpmil.ui.state.history import history


def review_form(task: SlideTask, prediction: str, records: list[SlideRecord]) -> None:
    """`prediction` is what the reader has been shown, if anything. `records` are the folder's."""
    opinions = blind.opinions_on(task)
    own = opinions.of(reader.name())
    data = {
        "slide": url_of(task),
        # By content, so that a slide replaced under its name does not inherit another's note.
        "draft": content_of(task.record.source),
        "prediction": prediction,
        "blind": blind.is_hidden(task),
        "caution": wording.UNCHECKED_BRIEFLY if prediction and task.model.is_unchecked else "",
        "classes": task.model.classes or _labels_in_use(records),
        "own": own and {"reader": reader.name(), "label": own.label, "note": own.note},
        "dispute": wording.dispute(opinions),
        "saved": st.session_state.get("saved-reviews", []),
        "problem": st.session_state.pop("review-problem", ""),
    }
    components.mount("viewer/review", "review", data, save=_save)
    if opinions:
        words = {"opinion": wording.opinion, "reader_of": reader_of}
        markup.show("viewer/reviews.html", opinions=opinions, **words)


def _labels_in_use(records: list[SlideRecord]) -> list[str]:
    """Without a model's classes to choose from, these keep a reader to one spelling of each."""
    opinions = blind.opinions(records, recall=True)
    given = {label for each in opinions.values() for label in each.labels}
    return sorted(given.union(record.label for record in records) - {""}, key=natural_order)


def _save(sent: dict[str, Any]) -> None:
    """The message names its slide, since the reader may have moved on before it arrives."""
    saved = st.session_state.setdefault("saved-reviews", [])
    task = task_of(sent["slide"].removeprefix("api/"))
    if task is None or [sent["draft"], sent["id"]] in saved:
        return
    record, prediction = task.record, sent["prediction"]
    (label,) = match_names([sent["label"]], task.model.classes)
    try:
        review = Review(
            slide_id=record.name,
            case_id=record.case_id,
            verdict=verdict_on(prediction, label),
            label=label,
            note=sent["note"],
            reviewer=sent["reviewer"],
            time=datetime.now().astimezone(),
            model=model_name(task.model_path),
            model_key=task.model.key,
            prediction=prediction,
            blind=blind.is_first_sight(task, sent["reviewer"]),
        )
        save_review(record.source, review)
    except (TPMILError, OSError) as error:
        st.session_state["review-problem"] = f"The review was not saved. {explain(error)}"
        return
    history().note_visit(record.key)  # Worklists then read its row again.
    saved.append([sent["draft"], sent["id"]])
