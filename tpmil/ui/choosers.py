"""The dialogs that choose slides, a model, a label sheet and ready-made features."""

from dataclasses import replace
from pathlib import Path

import streamlit as st

from tpmil.errors import TPMILError
from tpmil.export import wording
from tpmil.files import demo_model_path
from tpmil.model.run import FINAL_MODEL, ROLES
from tpmil.training.sheets import read_sheet
from tpmil.ui import markup, session
from tpmil.ui.browse import browse
from tpmil.workspace.chores import demo_choice
from tpmil.workspace.library import Choice
from tpmil.workspace.models import cached_run, encoder_note, features_fit
from tpmil.workspace.workspace import workspace


def folder_name(folder: Path) -> str:
    return "Demo slides" if folder == demo_choice().slides else folder.name or str(folder)


def model_name(path: Path) -> str:
    if path == demo_model_path():
        return "Demo model"
    # Every run calls its checkpoint the same, so the folder is what tells them apart.
    return f"{path.parent.name}/{path.name}" if path.name == FINAL_MODEL else path.name


@st.dialog("Choose a folder of slides", width="medium")
def choose_slides() -> None:
    choice, demo = session.choice(), demo_choice()
    st.caption("Its subfolders are searched too. A folder of feature files also works.")
    folder = browse("slides-path", _start(choice))
    with st.container(horizontal=True):
        if st.button("Open this folder", type="primary", disabled=not folder) and folder:
            earlier = (each for each in workspace().settings.recent if each.slides == folder)
            _take(replace(next(earlier, Choice(folder, choice.model)), model=choice.model))
        if st.button("Open the demo"):
            _take(demo)


@st.dialog("Choose a model", width="medium")
def choose_model() -> None:
    choice = session.choice()
    known = list(dict.fromkeys([choice.model, *workspace().known_models()]))
    path = st.selectbox(
        "Model",
        [*known, ""],
        format_func=lambda path: model_name(path) if path else "Browse for another…",
        label_visibility="collapsed",
    )
    if not isinstance(path, Path):
        path = browse("model-path", _start(choice), [".safetensors"])
        if not path or (path.is_dir() and not (path / ROLES).exists()):
            st.caption("Choose a .safetensors checkpoint, or open the folder of a training run.")
            return
    try:
        model = cached_run(path).model
    except TPMILError as error:
        markup.notice(str(error), "error")
        return
    markup.show(
        "model.html",
        text=model.description.text,
        scope=wording.scope(model),
        facts=wording.provenance(model),
    )
    markup.notice(encoder_note(model.recipe))
    features = choice.features
    if features and not model.recipe.gaps and not features_fit(features, model):
        features = None
        markup.notice("It cannot use the chosen features, so it will encode the slides.", "warning")
    if st.button("Use this model", type="primary"):
        _take(replace(choice, model=path, features=features))


@st.dialog("Choose a label sheet", width="medium")
def choose_sheet() -> None:
    choice = session.choice()
    st.caption("A CSV or Excel sheet with a slide_id and a label for each slide.")
    path = browse("sheet-path", _start(choice), [".csv", ".tsv", ".txt", ".xlsx"])
    column = st.text_input("Column of labels", choice.label_column or "", placeholder="label")
    rows = 0
    if path and path.is_file():
        try:
            sheet = read_sheet(path, column or None)
        except TPMILError as error:
            markup.notice(str(error), "error")
        else:
            rows = len(sheet.rows)
            markup.notice(" ".join([f"It labels {rows:,} slides.", *sheet.notes]))
    with st.container(horizontal=True):
        if st.button("Use this sheet", type="primary", disabled=not rows):
            _take(replace(choice, sheet=path, label_column=column or None))
        if choice.sheet and st.button("Use none"):
            _take(replace(choice, sheet=None, label_column=None))


@st.dialog("Choose a folder of features", width="medium")
def choose_features() -> None:
    choice = session.choice()
    st.caption(
        "A slide with a feature file of its name, from TPMIL, CLAM, TRIDENT or STAMP, is not "
        "encoded again."
    )
    folder = browse("features-path", choice.features or _start(choice))
    with st.container(horizontal=True):
        if st.button("Use these features", type="primary", disabled=not folder):
            _take(replace(choice, features=folder))
        if choice.features and st.button("Use none"):
            _take(replace(choice, features=None))


def _start(choice: Choice) -> Path:
    own = choice.slides != demo_choice().slides and choice.slides.is_dir()
    return choice.slides if own else Path.home()


def _take(choice: Choice) -> None:
    session.choose(choice)
    st.rerun()
