"""What a taught model makes of the slides that were not marked."""

from collections.abc import Sequence

import numpy as np
import streamlit as st

from tpmil.cohort.records import SlideRecord
from tpmil.model.model import Model
from tpmil.phrases import counted
from tpmil.pipeline.changes import Changes, ChangesJob
from tpmil.pipeline.task import SlideTask
from tpmil.render.colours import model_colours
from tpmil.render.wording import percent, title
from tpmil.store.results import SAMPLE
from tpmil.ui.shared import components, galleries, markup
from tpmil.ui.shared.waiting import start, wait_for
from tpmil.ui.state import session
from tpmil.ui.state.library import library
from tpmil.ui.state.queues import queues
from tpmil.ui.state.teaching import Lineage

_SLIDES, _LISTED, _MOVES, _PATCHES = 24, 6, 3, 3


def show(lineage: Lineage, unmarked: list[SlideRecord]) -> None:
    model, tasks = session.run().model, _with_results(lineage, unmarked)
    markup.show("teach/heading.html", text="On slides without marks")
    if not tasks:
        st.caption("None has been analysed yet. Analyse some to see how the map does on them.")
        return
    job = ChangesJob(tasks, model, _earlier(lineage))
    if not (changes := job.result()):
        start(queues().views, job)
        wait_for(queues().views, job)
        return
    slides = counted(len(changes.by_slide()), "slide")
    if job.earlier:
        _moves(changes, job, slides)
    else:
        for place, name in enumerate(model.prototypes):
            chosen = changes.after == place
            _examples(job, changes, chosen, f"{title(name)}: {percent(chosen.mean())}", name)
    _slides(changes, job)
    basis = f"From up to {SAMPLE} patches each of {slides} out of {len(unmarked):,}."
    st.caption(markup.plain(" ".join([basis, *changes.notes])))


def _with_results(lineage: Lineage, records: list[SlideRecord]) -> tuple[SlideTask, ...]:
    """Slides from all over the folder, each under any model that has a result for it."""
    project, found = session.project(), dict[str, SlideTask]()
    for path in dict.fromkeys([lineage.first, lineage.earlier, project.model]):
        if path is None or library().model_summary(path):
            run = library().run(path) if path else library().patterns(project)
            for task in queues().tasks(run, [each for each in records if each.key not in found]):
                outcome = task.outcome()
                # Ready-made features take a moment to score, and no encoding.
                is_ready = path == project.model and task.record.features
                if outcome.patches if outcome else is_ready:
                    found[task.record.key] = task
    tasks = [found[each.key] for each in records if each.key in found]
    return tuple(tasks[:: max(1, -(-len(tasks) // _SLIDES))])


def _earlier(lineage: Lineage) -> Model | None:
    """The model to compare with: one whose map had named classes."""
    if not (lineage.earlier and library().model_summary(lineage.earlier)):
        return None
    model = library().run(lineage.earlier).model
    return model if model.prototypes else None


def _moves(changes: Changes, job: ChangesJob, slides: str) -> None:
    assert job.earlier
    share = percent(changes.changed.mean())
    text = f"Against {job.earlier.name}, {share} of the tissue of {slides} has another class."
    markup.show("teach/summary.html", text=text)
    for (before, after), part in list(changes.moves().items())[:_MOVES]:
        old, new = job.earlier.prototypes[before], job.model.prototypes[after]
        chosen = (changes.before == before) & (changes.after == after)
        _examples(job, changes, chosen, f"{title(old)} → {title(new)}: {percent(part)}", new)


def _examples(
    job: ChangesJob, changes: Changes, chosen: np.ndarray, text: str, prototype: str
) -> None:
    markup.show("teach/move.html", text=text, colour=model_colours(job.model)[prototype])
    if spots := changes.clearest(chosen, _PATCHES):
        galleries.gallery(f"teach-{text}", job.tasks, spots)


def _slides(changes: Changes, job: ChangesJob) -> None:
    """Those that have changed most. A click opens one."""

    def parts(model: Model, nearest: np.ndarray) -> Sequence[tuple[str, str, float]]:
        shares = np.bincount(nearest, minlength=len(model.prototypes)) / len(nearest)
        pairs = zip(model.prototypes, shares.tolist(), strict=True)
        return [(title(name), colours[name], share) for name, share in pairs if share]

    colours = model_colours(job.earlier or job.model) | model_colours(job.model)
    row, items = markup.macros("teach/slide.html").row, []
    for number, share in list(changes.by_slide().items())[:_LISTED]:
        own = changes.slides == number
        bars = {"Before": parts(job.earlier, changes.before[own])} if job.earlier else {}
        bars["Now"] = parts(job.model, changes.after[own])
        remark = f"{percent(share)} changed" if job.earlier else ""
        items.append(row(job.tasks[number].record, remark, bars, percent))
    if clicked := components.clickable("teach-slides", "taught-slides", items):
        session.open_in_viewer(clicked)
