"""A model that has been started: its progress, and in the end how good it is."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from tpmil.cohort.sheets import NO_PATIENTS
from tpmil.errors import TPMILError
from tpmil.evaluation.maps import describe_maps
from tpmil.evaluation.sites import site_caution
from tpmil.jobs.queue import JobState
from tpmil.model.run import FINAL_MODEL, SETTINGS, is_run
from tpmil.phrases import counted
from tpmil.pipeline.training.job import CHECKING, ENCODING, damaged_slides, failed_slides
from tpmil.pipeline.training.request import TrainRequest
from tpmil.render import wording
from tpmil.render.account import account_of
from tpmil.render.colours import class_colours
from tpmil.render.evaluation_charts import fold_figure
from tpmil.training.crossvalidation import learning_curves
from tpmil.training.plan import COHORT
from tpmil.ui.evaluation import sections
from tpmil.ui.shared import markup
from tpmil.ui.shared.download import download_button
from tpmil.ui.shared.waiting import progress
from tpmil.ui.state import address, session
from tpmil.ui.state.history import history
from tpmil.ui.state.library import library
from tpmil.ui.state.project import Project
from tpmil.ui.state.trainings import Training, trainings

# Until this share is done, starting up makes the pace look several times slower than it is.
_PACE_KNOWN = 0.2
_PHASES = {
    "waiting": "Waiting",
    "running": "Training",
    "cancelled": "Cancelled",
    "failed": "Stopped",
    "finished": "Finished",
}


def choose(name: str) -> None:
    """Show the training of this name, or for "" the choices for a new one."""
    address.put("training", name, private=True)


def picker(row: DeltaGenerator) -> Training | None:
    """The one that the tab shows: at first, any that is under way."""
    known = {training.name: training for training in trainings().all()}
    if "training" not in address.view():
        choose(next((name for name, training in known.items() if training.active), ""))
    name = address.get("training", "", private=True)
    if name not in ("", *known):
        markup.notice("This link names a model that is no longer here.", "warning")
        choose(name := "")
    if known:
        st.session_state.training = name
        row.selectbox(
            "Models trained here",
            ["", *known],
            format_func=lambda name: name or "Train a new model",
            key="training",
            on_change=lambda: choose(st.session_state.training),
            label_visibility="collapsed",
            width=300,
        )
    return known.get(name)


def show(training: Training) -> None:
    request = training.request
    markup.show("train/title.html", name=training.name, phase=training.phase, titles=_PHASES)
    if training.state:
        _unfinished(training, training.state)
    else:
        _account(training)
    failures(failed_slides(request.out), "Left out {} that could not be encoded:")
    failures(damaged_slides(request.out), "It learns from {} of which a part could not be read:")
    if not training.state:
        _small_print(training)
    elif request.method != "mean":
        _curves(training)
    commands(request)


def failures(reasons: dict[str, str], heading: str) -> None:
    """The count of the slides goes into the `heading`."""
    if reasons:
        text = heading.format(counted(len(reasons), "slide"))
        markup.show("train/failures.html", text=text, reasons=reasons)


def commands(request: TrainRequest) -> None:
    with st.expander("The same in a terminal"):
        st.code("\n\n".join(request.commands), None, wrap_lines=True)
        st.caption(
            "These commands resume any unfinished work. With another `--out`, `train` starts "
            "afresh."
            + " `extract` also encodes the slides that are left out, which changes no model."
            * bool(request.slides)
        )


def _unfinished(training: Training, state: JobState) -> None:
    allowed = trainings().allowed
    if state.active:
        with st.container(horizontal=True, vertical_alignment="bottom", key="under-way"):
            with st.container():
                text = _progress_text(training, state)
                progress("training-progress", text=text, fraction=state.fraction, every=2000)
            if allowed:
                cancel = partial(trainings().cancel, training)
                st.button("Cancel", "cancel-training", icon=":material/stop:", on_click=cancel)
        st.caption(
            "You can read slides meanwhile, or close this tab. If the app is closed, training "
            "resumes when it is next started."
        )
        return
    if state.phase == "failed":
        markup.notice(f"{state.text} What has been done so far is kept.", "error")
    else:
        markup.notice("It was cancelled. What has been done so far is kept.")
    if allowed:
        with st.container(horizontal=True, gap="xsmall"):
            resume = partial(trainings().resume, training)
            st.button("Continue", type="primary", icon=":material/play_arrow:", on_click=resume)
            st.button("Train a new model", icon=":material/add:", on_click=choose, args=("",))


def _progress_text(training: Training, state: JobState) -> str:
    slides, left = len(training.request.slides), state.seconds_left
    if state.text in (CHECKING, ENCODING):
        number = min(slides, int(state.fraction * slides) + 1)
        text = f"Step 1 of 2: {state.text} slide {number:,} of {slides:,}"
        if left is None or state.text == CHECKING:
            return text
        left += training.saved.training_seconds or 0
        return f"{text} · about {markup.duration(left)} left in all"
    if state.text != "Training":
        return state.text or "Waiting for its turn"
    text = "Step 2 of 2: " * bool(slides) + f"Training · {state.fraction:.0%}"
    if state.fraction < _PACE_KNOWN and (estimate := training.saved.training_seconds):
        left = estimate * (1 - state.fraction)
    # A fold stops early once it has stopped improving.
    return text if left is None else f"{text} · up to {markup.duration(left)} left"


def _curves(training: Training) -> None:
    curves = learning_curves(training.request.out)
    if curves.empty:
        if training.active:
            markup.empty("No learning curves yet", "They are drawn here once training has begun.")
        return
    plots = {
        "val_accuracy": ("Slides classified correctly", "Validation accuracy"),
        "val_loss": ("Error (lower is better)", "Validation loss"),
    }
    for place, (column, (title, axis)) in zip(st.columns(2), plots.items(), strict=True):
        with place:
            st.subheader(title)
            figure = fold_figure(curves, column, axis).update_layout(height=300)
            st.plotly_chart(figure, theme=None, config={"displayModeBar": False}, key=column)
    st.caption(
        "Each line is one cross-validation fold: a model that learns from most of the patients, "
        "and is checked on others after each pass. The final model then learns from all the "
        "patients."
    )


def _account(training: Training) -> None:
    out = training.request.out
    evaluation, model = library().evaluation(out), library().run(out).model
    account = account_of(evaluation, sections.SITE_REMEDY, NO_PATIENTS not in _notes(training))
    markup.show(
        "train/account.html",
        account=account,
        scope=wording.scope(model),
        sample=model.description.sample,
        colours=class_colours(model.classes, model.normal_class),
        percent=wording.percent,
    )
    for text in *account.cautions, wording.encoder_note(model.recipe) * bool(model.recipe.gaps):
        if text:
            markup.notice(text, "warning")
    with st.container(horizontal=True, gap="xsmall"):
        if st.button("Use this model", type="primary", icon=":material/biotech:"):
            session.choose(_project(training.request))
            address.put("tab", None)  # The Viewer then opens on the prediction.
            st.switch_page("pages/viewer.py")
        if st.button("See its mistakes", icon=":material/rule:"):
            _mistakes(training)
        model_file = partial(library().run_file, out, FINAL_MODEL)
        download_button("Save it for a colleague", model_file, f"{training.name}.safetensors")
        if st.button("All its scores", icon=":material/monitoring:"):
            history().add_evaluations([out])
            address.put("runs", [history().key_for(out)])
            st.switch_page("pages/evaluation.py")
    st.caption(
        "The saved file is the model alone. It names no slide or patient, and has no pixels."
    )


def _small_print(training: Training) -> None:
    out = training.request.out
    metrics = library().evaluation(out).metrics
    told = NO_PATIENTS, site_caution(metrics.get("site_alone"), False)  # The account has these.
    notes = [note for note in _notes(training) if note not in told]
    for title, sentences in (
        ("How far its maps can be trusted", list(describe_maps(metrics))),
        ("What was left out or assumed", notes),
    ):
        if sentences:
            st.subheader(title)
            markup.show("train/notes.html", notes=sentences)


@st.dialog("Its mistakes, the most confident first", width="medium")
def _mistakes(training: Training) -> None:
    request = training.request
    evaluation = library().evaluation(request.out)
    sections.mistakes({training.name: replace(evaluation, inputs=(request.folder,))})


def _notes(training: Training) -> list[str]:
    return json.loads(library().run_file(training.request.out, SETTINGS))["notes"]


def _project(request: TrainRequest) -> Project:
    """Its slides under it, labelled as it was taught unless they have a sheet of the user's."""
    known = (each for each in history().projects if each.slides == request.folder)
    project = next(known, Project(request.folder))
    if not project.sheet or is_run(project.sheet.parent):
        project = replace(project, sheet=request.out / COHORT, label_column="label", label_map=())
    elif project.label_column != request.label_column:
        with suppress(TPMILError):
            if request.label_column in library().label_columns((project.sheet,)).labels:
                project = replace(project, label_column=request.label_column)
    is_given = not request.slides and request.features != request.folder
    return replace(project, model=request.out, features=request.features if is_given else None)
