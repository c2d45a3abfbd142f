"""The form in which a reader answers the model."""

from datetime import datetime

import streamlit as st

from tpmil.analysis.review import Review, Verdict
from tpmil.ui import markup
from tpmil.ui.choosers import model_name
from tpmil.ui.viewer import regions_of
from tpmil.workspace.library import Entry
from tpmil.workspace.models import cached_run, model_key
from tpmil.workspace.reviews import save_review
from tpmil.workspace.task import Task
from tpmil.workspace.workspace import workspace

_CHOICES: dict[Verdict, str] = {
    "agree": "Agree",
    "disagree": "Disagree",
    "labelled": "Give a class",
    "unsure": "Unsure",
}


def review_form(entry: Entry, task: Task, prediction: str | None, earlier: list[Review]) -> None:
    """`prediction` is what the reader has been shown, if anything."""
    # A new key after each saved review empties the form.
    key, settings = f"{entry.key}-{st.session_state.get('saved', 0)}", workspace().settings
    verdicts: list[Verdict] = ["agree", "disagree"] if prediction else ["labelled"]
    verdict = st.segmented_control(
        markup.plain(f"The model says {prediction}" if prediction else "There is no prediction"),
        [*verdicts, "unsure"],
        format_func=_CHOICES.__getitem__,
        key=f"verdict-{key}-{prediction}",
        width="stretch",
    )
    label = prediction if verdict == "agree" else ""
    if verdict in ("disagree", "labelled"):
        others = [name for name in cached_run(task.model).model.classes if name != prediction]
        label = st.selectbox(
            "The right class",
            others,
            0 if len(others) == 1 else None,
            key=f"label-{key}",
            placeholder="Choose one, or type another",
            accept_new_options=True,
        )
    note = st.text_area("Note", key=f"note-{key}", height=80)
    reviewer = st.text_input("Your name", st.session_state.get("reviewer", settings.reviewer))
    regions = regions_of(entry)
    st.caption(
        f"Regions marked on the slide: {len(regions)}. They are saved with the review."
        if regions
        else "Regions that you draw on the slide are saved with the review."
    )
    if st.button("Save review", type="primary", width="stretch"):
        if verdict is None or label is None or not reviewer.strip():
            missing = (
                "an answer" if not verdict else "the right class" if label is None else "a name"
            )
            markup.notice(f"The review needs {missing}.", "warning")
        else:
            review = Review(
                task.slide_id,
                entry.case_id,
                verdict,
                label.strip(),
                note.strip(),
                regions,
                reviewer.strip(),
                datetime.now().astimezone(),
                model_name(task.model),
                model_key(task.model),
                prediction or "",
            )
            save_review(entry.source, review)
            st.session_state.reviewer = settings.reviewer = review.reviewer
            st.session_state.saved = st.session_state.get("saved", 0) + 1
            st.rerun()
    if earlier:
        markup.show("reviews.html", reviews=earlier)
