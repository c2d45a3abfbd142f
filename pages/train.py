"""From a folder of slides and their labels to a model."""

import streamlit as st

from tpmil.errors import TPMILError
from tpmil.ui.shared import markup, toolbar
from tpmil.ui.state import session
from tpmil.ui.state.demo import demo_project
from tpmil.ui.state.trainings import NOT_ALLOWED, trainings
from tpmil.ui.train import choices, preview, status

if training := status.picker(toolbar.folder_and_model()):
    with st.container(key="started"):
        status.show(training)
    raise markup.PageEnd
if not trainings().allowed:
    markup.end_with("Training is switched off", NOT_ALLOWED)
if session.project().slides == demo_project().slides:
    markup.end_with(
        "Train a model on your own slides",
        "The demo slides are too few to learn from. Choose a folder with the button above.",
    )

records = toolbar.records()
left, right = st.container(key="choices").columns([5, 6], gap="large")
try:
    with left:
        choices.step(1, "Slides")
        slides = choices.slides(records)
        choices.step(2, "Labels")
        labelled = choices.labels(slides)
    if labelled:
        with left:
            request = choices.with_regions(slides, labelled)
            choices.step(3, "Patches")
            patches = st.container()
            request = choices.advanced(request, encodes=not slides.features)
        with right:
            preview.show(slides, labelled, request, patches)
    else:
        with right:
            markup.empty(
                "Choose the labels",
                "You will see here what the model would learn from, and how long it would take.",
            )
except TPMILError as error:
    with right:
        st.subheader("The model cannot be trained yet")
        markup.notice(error.message, "error")
