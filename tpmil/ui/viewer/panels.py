"""The evidence that stands beside the slide."""

from dataclasses import replace

import streamlit as st

from tpmil.analysis.scoring import Analysis
from tpmil.pipeline.analyse import AnalyseJob
from tpmil.pipeline.task import SlideTask
from tpmil.render import wording
from tpmil.render.slide_result import SlideResult
from tpmil.slides.slide import Slide
from tpmil.ui.shared import markup
from tpmil.ui.shared.waiting import wait_for
from tpmil.ui.state import address
from tpmil.ui.state.queues import queues


def result_of(
    task: SlideTask, slide: Slide | None, analysis: Analysis, view: dict[str, str]
) -> SlideResult:
    """The result as this tab shows it. An unfamiliar slide's answer shows only if asked for."""
    named = replace(analysis, slide_id=task.record.name)
    return SlideResult(named, task.model, slide, shown_anyway=view.get("anyway") == task.record.key)


def evidence(result: SlideResult, task: SlideTask) -> None:
    analysis, key = result.analysis, task.record.key
    if analysis.unfamiliar:
        markup.show("viewer/unfamiliar.html", text=analysis.warnings[0])
        st.toggle(
            "Show anyway",
            result.shown_anyway,
            f"anyway-{key}-{result.shown_anyway}",
            on_change=address.put,
            args=("anyway", None if result.shown_anyway else key),
        )
    if result.is_revealed:
        markup.show(
            "viewer/evidence.html",
            analysis=analysis,
            label=task.record.label,
            probabilities=wording.probabilities(result),
            areas=wording.areas(result),
            scope=wording.scope(result.model),
            not_ruled_out=wording.not_ruled_out(
                wording.rivals(analysis.not_ruled_out, result.model)
            ),
            probability_note=wording.probability_note(analysis, result.model),
            warnings=wording.notices(analysis),
            caveat=wording.area_note(analysis),
        )
    if analysis.grid is None and result.slide:
        markup.notice("Its feature file does not say where the patches lie, so there is no map.")
    for note in analysis.notes:
        markup.notice(note)
    for warning in analysis.warnings[analysis.unfamiliar :]:
        markup.notice(warning, "warning")
    if analysis.lost:
        _retry_lost(task)


def _retry_lost(task: SlideTask) -> None:
    """The partial result stays on screen until its replacement is complete."""
    job, queue = AnalyseJob(task, again=True), queues().analyses
    if queue.state(job.key):
        wait_for(queue, job, cancellable=True)
    else:
        st.button("Try the damaged patches again", on_click=lambda: queue.submit([job], first=True))
