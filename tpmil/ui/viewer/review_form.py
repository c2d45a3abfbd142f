"""The form in which a reader answers the model."""

from datetime import datetime

import streamlit as st

from tpmil.analysis.review import Review, Verdict, verdict_on
from tpmil.pipeline.task import SlideTask
from tpmil.store.reviews import save_review
from tpmil.ui.shared import markup
from tpmil.ui.shared.choosers import model_name
from tpmil.ui.state import session
from tpmil.ui.state.history import history
from tpmil.ui.viewer.drafts import Draft

_CHOICES: dict[Verdict, str] = {
    "agree": "Agree",
    "disagree": "Disagree",
    "labelled": "Give a class",
    "unsure": "Unsure",
}


def review_form(draft: Draft, task: SlideTask, prediction: str, earlier: list[Review]) -> None:
    """`prediction` is what the reader has been shown, if anything."""
    record = task.record
    _ask_for_class(draft, prediction, task.model.classes)
    draft.note = st.text_area("Note", draft.note, key=f"note-{draft.key}", height=80)
    name = st.text_input("Your name", st.session_state.get("reviewer", history().reviewer)).strip()
    regions = draft.marked(earlier)
    marks = f"Regions marked on the slide: {len(regions)}." if regions else "No region is marked."
    st.caption(f"{marks} {'**Not saved yet.**' if draft.unsaved else ''}")
    if st.button("Save review", f"save-{draft.key}", type="primary", width="stretch"):
        if not (draft.label or draft.unsure):
            markup.notice("The review needs an answer, with its class if you disagree.", "warning")
        elif not name:
            markup.notice("The review needs your name.", "warning")
        else:
            review = Review(
                record.slide_id,
                record.case_id,
                verdict_on(prediction, draft.label),
                draft.label,
                draft.note.strip(),
                regions,
                name,
                datetime.now().astimezone(),
                model_name(task.model_path),
                session.run().key,
                prediction,
            )
            save_review(record.source, review)
            st.session_state.reviewer = history().reviewer = name
            draft.clear()
            st.rerun()
    if earlier:
        markup.show("viewer/reviews.html", reviews=earlier)


def _ask_for_class(draft: Draft, prediction: str, classes: tuple[str, ...]) -> None:
    """The draft keeps the class, so the answer stays true when a prediction comes or changes."""
    key = f"{draft.key}-{prediction}"
    verdicts: list[Verdict] = ["agree", "disagree"] if prediction else ["labelled"]
    verdict = st.segmented_control(
        markup.plain(f"The model says {prediction}" if prediction else "There is no prediction"),
        [*verdicts, "unsure"],
        default=verdict_on(prediction, draft.label) if draft.label or draft.unsure else None,
        format_func=_CHOICES.__getitem__,
        key=f"verdict-{key}",
        width="stretch",
    )
    label = prediction if verdict == "agree" else None
    if verdict in ("disagree", "labelled"):
        others = [n for n in dict.fromkeys([*classes, draft.label]) if n not in (prediction, "")]
        only = 0 if len(others) == 1 else None
        label = st.selectbox(
            "The right class",
            others,
            others.index(draft.label) if draft.label in others else only,
            key=f"label-{key}",
            placeholder="Choose one, or type another",
            accept_new_options=True,
        )
    draft.label, draft.unsure = (label or "").strip(), verdict == "unsure"
