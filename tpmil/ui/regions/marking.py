"""Giving a class to patches on several slides at once: a lasso's, or a tissue pattern's."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import streamlit as st

from tpmil.annotations.annotation import INCLUDE, class_title
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.phrases import counted
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.task import SlideTask
from tpmil.ui.regions import changes
from tpmil.ui.regions.listing import region_classes
from tpmil.ui.shared import markup
from tpmil.ui.state import reader, session
from tpmil.ui.state.history import history
from tpmil.ui.state.queues import queues

_USUAL_SLIDES, _MOST_SLIDES = 6, 50
Patches = Iterable[tuple[SlideTask, list[int]]]
"""Slides, each with rows of its analysis."""


def class_form(
    key: str, task: SlideTask, records: Sequence[SlideRecord], patches: Callable[[], Patches]
) -> None:
    """Each slide gets one region. `task` is any of the project's, and `records` are all."""
    name = st.selectbox(
        "Class",
        [name for name in region_classes(task, records) if name not in (INCLUDE, "")],
        None,
        class_title,
        key=f"class-{key}",
        placeholder="Choose, or type a new one",
        accept_new_options=True,
    )
    author = reader.ask(f"name-{key}")
    if st.button("Mark the patches", f"mark-{key}", type="primary", disabled=not (name and author)):
        _mark(patches(), name or "", author)
        st.rerun()


def pattern_form(tasks: Sequence[SlideTask], records: Sequence[SlideRecord]) -> None:
    """All of a tissue pattern's patches, on the slides that the reader chooses."""
    names, by_name = tasks[0].model.prototypes, {task.record.name: task for task in tasks}
    pattern = st.selectbox("Pattern", range(len(names)), format_func=names.__getitem__)
    first = list(by_name)[:_USUAL_SLIDES]
    chosen = st.multiselect("On these slides", by_name, first, max_selections=_MOST_SLIDES)

    def patches() -> Patches:
        for task in map(by_name.__getitem__, chosen):
            if (analysis := task.analysis()) and pattern in analysis.nearest:
                yield task, np.flatnonzero(analysis.nearest == pattern).tolist()

    class_form("pattern", tasks[0], records, patches)


def last_marking() -> None:
    """What was just marked, with the way back. It comes before anything that can end the page."""
    if st.session_state.get("marked-on") != st.context.url:
        st.session_state.pop("marked", None)
    if "marked" in st.session_state:
        text, saved = st.session_state.marked
        row = st.container(horizontal=True, vertical_alignment="center", key="marked-row")
        with row:
            markup.notice(text)
        if saved:
            row.button("Undo", on_click=_undo)
        row.button("Close", on_click=st.session_state.pop, args=("marked", None))


def _mark(patches: Patches, name: str, author: str) -> None:
    saved: list[tuple[SlideTask, object]] = []
    count, problem = 0, ""
    for task, rows in patches:
        try:
            change = {"action": "add", "name": name, "author": author, "patches": rows}
            if undo := changes.apply(task, change).undo:
                saved.append((task, undo))
                count += len(rows)
        except TPMILError as error:
            problem = error.message
    what = f"{counted(count, 'patch')} on {counted(len(saved), 'slide')}"
    text = f"Marked {what} as {class_title(name)}." if saved else "Nothing new was marked."
    st.session_state.update({"marked": (f"{text} {problem}", saved), "marked-on": st.context.url})
    if saved:
        _analyse_again([task.record for task, _ in saved])


def _undo() -> None:
    _, saved = st.session_state.pop("marked", ("", []))
    for task, undo in saved:
        changes.apply(task, undo)


def _analyse_again(records: list[SlideRecord]) -> None:
    """A slide with a new Ignore region has no result, and would drop out of the page's view."""
    for record in records:
        history().note_visit(record.key)
    due = [AnalyseJob(task) for task in session.tasks(records) if not task.outcome()]
    queues().analyses.submit(due, first=True)
