"""What a taught model makes of the slides that were not marked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from tpmil.cohort.records import SlideRecord
from tpmil.model.model import Model
from tpmil.phrases import counted
from tpmil.pipeline.slide.task import SlideTask
from tpmil.pipeline.views.jobs import without_encoding
from tpmil.pipeline.views.map_changes import Changes, ChangesJob
from tpmil.render.colours import model_colours
from tpmil.render.wording import percent, title
from tpmil.store.results import SAMPLE
from tpmil.ui.shared import components, galleries, markup
from tpmil.ui.shared.waiting import view_or_progress
from tpmil.ui.state import session
from tpmil.ui.state.history import history
from tpmil.ui.state.library import library
from tpmil.ui.state.queues import queues
from tpmil.ui.state.teaching import Lineage, named_map

_SLIDES, _LISTED, _MOVES, _PATCHES = 24, 6, 3, 3
_templates = markup.macros("teach/changes.html")


def show(lineage: Lineage, unmarked: list[SlideRecord]) -> None:
    model, tasks = session.run().model, _with_results(lineage, unmarked)
    if not tasks:
        st.caption("To see how the map does on them, press “Analyse all” on the Slides page.")
        return
    job = ChangesJob(tasks, model, named_map(lineage.earlier))
    if not (changes := view_or_progress(job)):
        return
    slides = counted(len(changes.by_slide()), "slide")
    if job.earlier:
        _moves(changes, job, slides)
    else:
        for place, name in enumerate(model.prototypes):
            chosen = changes.after == place
            _examples(job, changes, chosen, f"{title(name)}: {percent(chosen.mean())}", name)
    _slides(changes, job)
    basis = f"Based on {slides} of {len(unmarked):,}, with up to {SAMPLE} patches from each."
    st.caption(markup.plain(" ".join([basis, *changes.notes])))


def _with_results(lineage: Lineage, records: list[SlideRecord]) -> tuple[SlideTask, ...]:
    """Each slide is under any model that has a result for it.

    A click may not look at every slide, so it tries those opened last, and some from all over.
    """
    project, visits, found = session.project(), history().visits, dict[SlideRecord, SlideTask]()
    opened = sorted((r for r in records if r.key in visits), key=lambda r: -visits[r.key])
    tried = dict.fromkeys([*opened[:_SLIDES], *_spread(records, _SLIDES)])
    for path in dict.fromkeys([lineage.first, lineage.earlier, project.model]):
        if path is None or library().model_summary(path):
            run = library().run(path) if path else library().patterns(project)
            tasks = queues().tasks(run, [each for each in tried if each not in found])
            found |= {task.record: task for task in without_encoding(tasks)}
    return tuple(_spread([found[each] for each in records if each in found], _SLIDES))


def _spread[T](items: list[T], most: int) -> list[T]:
    return [items[n * len(items) // most] for n in range(most)] if len(items) > most else items


def _moves(changes: Changes, job: ChangesJob, slides: str) -> None:
    assert job.earlier
    share = percent(changes.changed.mean())
    text = f"Compared with {job.earlier.name}, {share} of the tissue on {slides} changed class."
    st.html(_templates.summary(text))
    for (before, after), part in list(changes.moves().items())[:_MOVES]:
        old, new = job.earlier.prototypes[before], job.model.prototypes[after]
        chosen = (changes.before == before) & (changes.after == after)
        _examples(job, changes, chosen, f"{title(old)} → {title(new)}: {percent(part)}", new)


def _examples(
    job: ChangesJob, changes: Changes, chosen: NDArray[Any], text: str, prototype: str
) -> None:
    st.html(_templates.move(text, model_colours(job.model)[prototype]))
    if spots := changes.clearest(chosen, _PATCHES):
        galleries.gallery(f"teach-{text}", job.tasks, spots)


def _slides(changes: Changes, job: ChangesJob) -> None:
    """Those that have changed most. A click opens one."""

    def parts(model: Model, nearest: NDArray[Any]) -> Sequence[tuple[str, str, float]]:
        shares = np.bincount(nearest, minlength=len(model.prototypes)) / len(nearest)
        pairs = zip(model.prototypes, shares.tolist(), strict=True)
        return [(title(name), colours[name], share) for name, share in pairs if share]

    colours = model_colours(job.earlier or job.model) | model_colours(job.model)
    items = []
    for number, share in list(changes.by_slide().items())[:_LISTED]:
        own = changes.slides == number
        bars = {"Before": parts(job.earlier, changes.before[own])} if job.earlier else {}
        bars["Now"] = parts(job.model, changes.after[own])
        remark = f"{percent(share)} changed" if job.earlier else ""
        items.append(_templates.row(job.tasks[number].record, remark, bars, percent))
    if clicked := components.clickable("teach-slides", "taught-slides", items):
        session.open_in_viewer(clicked)
