"""The parts of the Evaluation page."""

from pathlib import Path

import streamlit as st

from tpmil.evaluation.results import (
    Difference,
    Evaluation,
    difference,
)
from tpmil.model.model import METHOD_TITLES
from tpmil.model.run import METRICS, PREDICTIONS
from tpmil.render.evaluation_charts import Named, run_colours
from tpmil.render.wording import probability
from tpmil.store.keys import until_changed
from tpmil.ui.shared import components, markup
from tpmil.ui.shared.file_browser import browse
from tpmil.ui.state import session
from tpmil.ui.state.history import history
from tpmil.ui.state.library import library
from tpmil.ui.state.project import Project

_MISTAKES = 12


def picker() -> Named:
    """The runs and validations to show, by name. The first is what the others are compared with."""
    known = history().evaluations
    names = [path.name for path in known]
    titles = {p: p.name if names.count(p.name) == 1 else str(p) for p in known}
    model = session.project().model
    wanted = [model] if model in known else known[:1]
    if st.session_state.get("compared") or st.session_state.get("had-a-choice"):
        wanted = st.session_state.get("compared", wanted)
    st.session_state["had-a-choice"] = bool(known)
    st.session_state.compared = [path for path in wanted if path in known]
    row = st.container(horizontal=True, gap="xsmall", key="toolbar")
    if row.button("Add results", icon=":material/folder_open:"):
        _add()
    chosen = row.multiselect(
        "Results",
        known,
        format_func=titles.__getitem__,
        key="compared",
        placeholder="Choose one, or several to compare",
        label_visibility="collapsed",
        persist_state="session",
    )
    return {titles[path]: library().evaluation(path) for path in chosen}


def scores(evaluations: Named) -> None:
    (first_name, first), *others = evaluations.items()
    markup.show(
        "evaluation/scores.html",
        evaluations=evaluations,
        colours=run_colours(evaluations),
        methods=METHOD_TITLES,
        first=first_name,
        differences={name: _difference(other.path, first.path) for name, other in others},
    )


def mistakes(evaluations: Named) -> None:
    name = next(iter(evaluations))
    if len(evaluations) > 1:
        name = st.selectbox("Of", evaluations, label_visibility="collapsed", width=300)
    evaluation = evaluations[name]
    wrong = evaluation.mistakes()
    if wrong.empty:
        markup.notice("Every slide was called right.")
        return
    template = markup.macros("evaluation/mistakes.html")
    items = [
        template.row(slide, evaluation.classes[slide.answer], probability(slide.confidence))
        for slide in wrong.head(_MISTAKES).itertuples()
    ]
    clicked = components.clickable("mistakes", "worklist mistakes", items, template.head())
    st.caption(f"{len(items)} of {len(wrong):,}. Click one to open it in the viewer.")
    if clicked:
        _open(evaluation, clicked)


@st.dialog("Add runs or validations", width="medium")
def _add() -> None:
    st.caption(
        "Open a folder that `tpmil train` or `tpmil predict --labels` wrote, or one with several."
    )
    model = session.project().model
    folder = browse("results-path", model.parent if model.is_dir() else Path.home())
    if st.button("Add what is in this folder", type="primary", disabled=not folder) and folder:
        if found := library().evaluations_in(folder):
            history().add_evaluations(found)
            earlier = st.session_state.get("compared", [])
            st.session_state.compared = list(dict.fromkeys([*earlier, *found[:8]]))
            st.rerun()
        markup.notice("There is no finished run or validation in this folder.", "warning")


def _open(evaluation: Evaluation, slide_id: str) -> None:
    """Look for the slide where it was, then in the folders opened here, then as features alone."""
    library().run(evaluation.model)  # Without its model, the viewer would have nothing to show.
    features = evaluation.features
    if not (features and library().allowlist.allows(features) and features.is_dir()):
        features = None
    known = [*reversed(history().projects), session.project()]
    sheets = {
        project.slides: (project.sheet, project.label_column) for project in known if project.sheet
    }
    own = evaluation.path / PREDICTIONS, "label"  # The labels of a folder that has no sheet.
    folders = [path if path.is_dir() else path.parent for path in evaluation.inputs]
    folders += [*(project.slides for project in reversed(known)), *([features] if features else [])]
    projects = (Project(f, evaluation.model, *sheets.get(f, own), features) for f in folders)
    if found := history().locate(projects, slide_id):
        session.choose(found[0])
        session.open_in_viewer(found[1].key)
    markup.notice(f"{slide_id} was not found. Open its folder on the Slides page first.", "warning")


@until_changed(64, lambda folder: [folder / METRICS])
def _difference(one: Path, other: Path) -> Difference | None:
    return difference(library().evaluation(one), library().evaluation(other))
