"""The form in which a reader answers the model. Its script, review.js, keeps the drafts."""

from datetime import datetime
from typing import Any

import streamlit as st

from tpmil.analysis.review import Region, Review, verdict_on
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError, explain
from tpmil.names import match_names, natural_order
from tpmil.pipeline.task import SlideTask
from tpmil.render.wording import UNCHECKED_BRIEFLY, opinion
from tpmil.slides.coordinates import from_scan
from tpmil.store.keys import content_of
from tpmil.store.reviews import latest_reviews, reviews_of, save_review
from tpmil.ui.server.served import open_for_viewing, task_of, url_of
from tpmil.ui.shared import components, markup
from tpmil.ui.shared.choosers import model_name
from tpmil.ui.state.history import history


def review_form(
    task: SlideTask, prediction: str, earlier: list[Review], records: list[SlideRecord]
) -> None:
    """`prediction` is what the reader has been shown, if anything. `records` are the folder's."""
    data = {
        "slide": url_of(task),
        # By content, so that a slide replaced under its name does not inherit another's note.
        "draft": content_of(task.record.source),
        "prediction": prediction,
        "caution": UNCHECKED_BRIEFLY if prediction and task.model.is_unchecked else "",
        "classes": task.model.classes or _labels_in_use(records),
        "reviewer": history().reviewer,
        "regions": len(earlier[0].regions) if earlier else 0,
        "saved": st.session_state.get("saved-reviews", []),
        "problem": st.session_state.pop("review-problem", ""),
    }
    components.mount("viewer/review", "review", data, save=_save)
    if earlier:
        markup.show("viewer/reviews.html", reviews=earlier, opinion=opinion)


def _labels_in_use(records: list[SlideRecord]) -> list[str]:
    """Without a model's classes to choose from, these keep a reader to one spelling of each."""
    reviews = latest_reviews(record.source for record in records).values()
    labels = {record.label for record in records} | {review.label for review in reviews}
    return sorted(labels - {""}, key=natural_order)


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
            record.name,
            record.case_id,
            verdict_on(prediction, label),
            label,
            sent["note"],
            _regions(task, sent.get("regions")),
            sent["reviewer"],
            datetime.now().astimezone(),
            model_name(task.model_path),
            task.model.key,
            prediction,
        )
        save_review(record.source, review)
    except (TPMILError, OSError) as error:
        st.session_state["review-problem"] = f"The review was not saved. {explain(error)}"
        return
    history().reviewer = review.reviewer
    saved.append([sent["draft"], sent["id"]])


def _regions(task: SlideTask, drawn: list[list[list[int]]] | None) -> list[Region]:
    """Until one is drawn or removed, those of the latest review stand."""
    if drawn is None or not (slide := open_for_viewing(task)):
        return [region for last in reviews_of(task.record.source)[:1] for region in last.regions]
    return [[(x, y) for x, y in from_scan(region, slide.bounds).tolist()] for region in drawn]
