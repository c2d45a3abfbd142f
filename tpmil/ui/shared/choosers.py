"""The dialogs that choose slides, a model, a label sheet and ready-made features."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import streamlit as st

from tpmil.cohort.classes import MOST_CLASSES
from tpmil.errors import TPMILError, explain
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.files import demo_model_path
from tpmil.model.model import MAP_TITLES, PATTERNS, Model
from tpmil.model.run import FINAL_MODEL, Run, is_run
from tpmil.names import natural_order
from tpmil.phrases import counted, listed
from tpmil.pipeline.patterns import patterns_folder
from tpmil.render import wording
from tpmil.ui.shared import clam_form, markup
from tpmil.ui.shared.file_browser import browse
from tpmil.ui.state import session
from tpmil.ui.state.demo import demo_project
from tpmil.ui.state.history import history
from tpmil.ui.state.library import library
from tpmil.ui.state.project import Project
from tpmil.ui.state.queues import queues
from tpmil.ui.state.teaching import lineage_of

SHEET_SUFFIXES = ".csv", ".tsv", ".txt", ".xlsx"
_BROWSE = "Browse for another…"


def folder_name(folder: Path) -> str:
    return "Demo slides" if folder == demo_project().slides else folder.name or str(folder)


def model_name(path: Path | None) -> str:
    if path is None or path.parent == patterns_folder():
        return MAP_TITLES[PATTERNS]
    if path == demo_model_path():
        return "Demo model"
    if lineage_of(path):  # The app named this file, so its extension means nothing to the reader.
        return path.stem
    # Every run calls its checkpoint the same, so the folder is what tells them apart.
    return path.parent.name if path.name == FINAL_MODEL else path.name


@st.dialog("Choose a folder of slides", width="medium")
def choose_slides() -> None:
    project, demo = session.project(), demo_project()
    queues().warm_up(DEFAULT_RECIPE)  # For a new folder's tissue patterns.
    folder = browse("slides-path", _start(project))
    st.caption(f"{_contents(folder)} Its subfolders are searched too.")
    with st.container(horizontal=True):
        if st.button("Open this folder", type="primary", disabled=not folder) and folder:
            _take(history().moved_to(folder, project))
        if st.button("Open the demo"):
            _take(demo)


@st.dialog("Choose a model", width="medium")
def choose_model(browsing: bool = False) -> None:
    project = session.project()
    known = dict.fromkeys([project.model, *history().models, None])
    titles = _model_titles(list(known)) | {_BROWSE: _BROWSE}
    options, first = list(titles), len(known) * browsing
    choice = st.selectbox("Model", options, first, titles.__getitem__, label_visibility="collapsed")
    if choice == PATTERNS:
        _offer_patterns(project)
        return
    path: Path | None = Path(choice)
    if choice == _BROWSE:
        path = browse("model-path", _start(project), [".safetensors", clam_form.SUFFIX])
    if not path or (path.is_dir() and not is_run(path)):
        st.caption(
            "Choose a model file (.safetensors, or .pt from CLAM), or open the folder of a "
            "training run."
        )
        return
    try:
        if path.suffix.lower() != clam_form.SUFFIX or path.is_dir():
            _offer_model(project, library().run(path))
        elif imported := clam_form.ask(path):
            model, features = library().run(imported).model, project.features
            _take(replace(project, model=imported, features=_usable(features, model)))
    except (TPMILError, OSError) as error:
        markup.notice(explain(error), "error")


def _model_titles(paths: list[Path | None]) -> dict[str, str]:
    """Namesakes are numbered, as the same file is when it is imported twice."""
    titles, seen = {}, Counter[str]()
    for path in paths:
        seen[name := model_name(path)] += 1
        titles[str(path or PATTERNS)] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return titles


def _offer_patterns(project: Project) -> None:
    _describe(library().patterns(project).model)
    if st.button("Show tissue patterns", type="primary"):
        _take(replace(project, model=None))


def _describe(model: Model) -> None:
    markup.show(
        "shared/model.html",
        text=model.description.text,
        scope=wording.scope(model),
        facts=wording.provenance(model),
    )


def _usable(features: Path | None, model: Model) -> Path | None:
    """The chosen features, unless the model does better to encode the slides itself."""
    fit = features and (model.recipe.gaps or library().features_fit(features, model))
    return features if fit else None


def _offer_model(project: Project, run: Run) -> None:
    model = run.model
    _describe(model)
    markup.notice(wording.encoder_note(model.recipe))
    features = _usable(project.features, model)
    if project.features and not features:
        markup.notice("It cannot use the chosen features, so it will encode the slides.", "warning")
    # TPMIL's own files are found by their slide's content. Other tools' match only by name.
    if (
        not features
        and run.features
        and model.recipe.weights is None
        and library().features_fit(run.features, model)
    ):
        label = markup.plain(f"Use the features that it was trained on, in {run.features.name}")
        features = run.features if st.checkbox(label, True) else None
    if st.button("Use this model", type="primary"):
        _take(replace(project, model=run.path, features=features))


@st.dialog("Choose a label sheet", width="medium")
def choose_sheet() -> None:
    project = session.project()
    st.caption("A CSV or Excel sheet with a label for each slide, or for each patient.")
    path = browse("sheet-path", _start(project), SHEET_SUFFIXES)
    new = None
    try:
        if path and path.is_file():
            found = library().label_columns((path,))
            usual = project.label_column if project.label_column in found.labels else found.usual
            index = found.labels.index(usual) if usual else None
            column = st.selectbox("Column of labels", found.labels, index, placeholder="Choose one")
            new = _with_sheet(replace(project, sheet=path, label_column=column))
    except TPMILError as error:
        markup.notice(error.message, "error")
    with st.container(horizontal=True):
        if st.button("Use this sheet", type="primary", disabled=not new) and new:
            _take(new)
        if project.sheet and st.button("Use none"):
            _take(replace(project, sheet=None, label_column=None, label_map=()))


def _with_sheet(project: Project) -> Project:
    """Say how the sheet fits the slides and the model, and ask what its other labels mean."""
    assert project.sheet
    records = library().listing(replace(project, label_map=())).records
    names, classes = [record.name for record in records], session.run().model.classes
    sheet = library().sheet(project.sheet, project.label_column).matched_to(names)
    if sheet.rows.empty and sheet.notes:  # It is by patient, and has none of these.
        raise TPMILError(sheet.notes[0])
    if not any(record.label or record.case_id for record in records):
        raise TPMILError(
            f"The sheet names none of these slides. It has {listed(sheet.rows.slide_id, 2)}, and "
            f"the folder has {listed(names, 2)}."
        )
    labels = [record.label for record in records if record.label]
    found = f"It labels {len(labels):,} of these {counted(len(records), 'slide')}."
    if absent := sorted(set(sheet.rows.slide_id) - set(names)):
        found += f" Not in this folder: {listed(absent, 3)}."
    markup.notice(" ".join([found, *sheet.notes]))
    others, earlier = sorted(set(labels) - set(classes), key=natural_order), dict(project.label_map)
    others = others if classes else []
    if others:
        st.caption("These labels are not among the model’s classes. Match each to a class.")
    row, pairs = st.container(horizontal=True), []
    for label in others[:MOST_CLASSES]:
        index = classes.index(earlier[label]) if earlier.get(label) in classes else None
        title, key = markup.plain(label), f"means-{label}"
        if name := row.selectbox(title, classes, index, key=key, placeholder="None", width=200):
            pairs.append((label, name))
    return replace(project, label_map=tuple(pairs))


@st.dialog("Choose a folder of features", width="medium")
def choose_features() -> None:
    project = session.project()
    st.caption(
        "This is optional. If TPMIL, CLAM, TRIDENT or STAMP has already turned these slides into "
        "feature files, using those saves encoding them again."
    )
    folder = browse("features-path", project.features or _start(project))
    st.caption(f"{_contents(folder)} Its subfolders are searched too.")
    with st.container(horizontal=True):
        if st.button("Use these features", type="primary", disabled=not folder):
            _take(replace(project, features=folder))
        if project.features and st.button("Use none"):
            _take(replace(project, features=None))


def _contents(folder: Path | None) -> str:
    slides, features = library().count_files(folder) if folder else (0, 0)
    return f"This folder holds {counted(slides, 'slide')} and {counted(features, 'feature file')}."


def _start(project: Project) -> Path:
    own = project.slides != demo_project().slides and project.slides.is_dir()
    return project.slides if own else Path.home()


def _take(project: Project) -> None:
    session.choose(project)
    st.rerun()
