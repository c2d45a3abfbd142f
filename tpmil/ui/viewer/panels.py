"""The evidence that stands beside the slide."""

from dataclasses import replace

import streamlit as st

from tpmil.analysis.scoring import Analysis
from tpmil.files import demo_model_path
from tpmil.jobs.job import QueuedJob
from tpmil.model.model import Model
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.first_look import first_look_of, may_get_first_look
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render import wording
from tpmil.render.slide_result import SlideResult
from tpmil.slides.slide import Slide
from tpmil.ui.shared import choosers, markup, patterns
from tpmil.ui.shared.waiting import wait_for
from tpmil.ui.state import address, session
from tpmil.ui.state.demo import demo_project
from tpmil.ui.state.history import history
from tpmil.ui.state.queues import queues


def result_of(
    task: SlideTask, slide: Slide | None, analysis: Analysis, view: dict[str, str]
) -> SlideResult:
    """The result as this tab shows it. An unfamiliar slide's answer shows only if asked for."""
    named = replace(analysis, slide_id=task.record.name)
    return SlideResult(named, task.model, slide, shown_anyway=view.get("anyway") == task.record.key)


def next_steps(model: Model) -> None:
    """What stands in place of a verdict under a model that gives none."""
    markup.show("viewer/no_verdict.html", text=wording.scope(model))
    row = st.container(horizontal=True, gap="xsmall")
    if row.button("Open a model", width="stretch"):
        choosers.choose_model(browsing=not set(history().models) - {demo_model_path()})
    if row.button("Train a model", type="primary", width="stretch"):
        st.switch_page("pages/train.py")


def evidence(result: SlideResult, task: SlideTask) -> None:
    analysis, key = result.analysis, task.record.key
    coverage = analysis.warnings[bool(analysis.verdict_warning) :]
    if analysis.unfamiliar:
        markup.show("viewer/unfamiliar.html", text=analysis.verdict_warning, cause=_cause(task))
        if _is_demo_elsewhere(task):
            st.button(
                "Show tissue patterns", on_click=patterns.show, type="primary", width="stretch"
            )
        st.toggle(
            "Show anyway",
            result.shown_anyway,
            f"anyway-{key}-{result.shown_anyway}",
            on_change=address.put,
            args=("anyway", None if result.shown_anyway else key),
        )
    for warning in () if analysis.prediction else coverage:
        markup.notice(warning, "warning")
    if result.is_revealed:
        markup.show(
            "viewer/evidence.html",
            result=result,
            model=result.model,
            label=task.record.label,
            coverage=coverage,
            wording=wording,
        )
    if analysis.grid is None and result.slide:
        markup.notice("Its feature file does not say where the patches lie, so there is no map.")
    for note in analysis.notes:
        markup.notice(note)
    if analysis.lost:
        _retry_lost(task)


def _is_demo_elsewhere(task: SlideTask) -> bool:
    return (
        task.model_path == demo_model_path() and session.project().slides != demo_project().slides
    )


def _cause(task: SlideTask) -> str:
    if _is_demo_elsewhere(task):
        return wording.DEMO_ELSEWHERE
    return "Another organ, stain or scanner can be the cause. You can still view the maps."


def waiting(job: QueuedJob, task: SlideTask, slide: Slide | None) -> None:
    """The job's progress and, from when there is one, the slide's first look."""
    look = first_look_of(task)
    is_due = not look and may_get_first_look(task, slide)
    wait_for(queues().analyses, job, cancellable=True, every=2000 * is_due)
    if look:
        markup.show("viewer/first_look.html", look=look, caveat=wording.FIRST_LOOK)


def _retry_lost(task: SlideTask) -> None:
    """The partial result stays on screen until its replacement is complete."""
    job, queue = AnalyseJob(task, again=True), queues().analyses
    if queue.state(job.key):
        wait_for(queue, job, cancellable=True)
    else:
        st.button("Try the damaged patches again", on_click=lambda: queue.submit([job], first=True))
