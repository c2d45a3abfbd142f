"""What stands beside the slide: the evidence, the slide's scale and the downloads."""

from functools import partial

import streamlit as st

from tpmil.cohort.records import SlideRecord
from tpmil.export.outputs import OUTPUTS
from tpmil.export.tables import patch_table
from tpmil.pipeline.analyse import AnalyseJob
from tpmil.pipeline.task import SlideTask
from tpmil.render import wording
from tpmil.render.slide_result import SlideResult
from tpmil.slides.scale import MAX_MPP, MIN_MPP
from tpmil.slides.slide import Slide
from tpmil.store.scales import save_scale
from tpmil.tables import table_bytes
from tpmil.ui.shared import markup
from tpmil.ui.shared.waiting import wait_for
from tpmil.ui.state.queues import queues
from tpmil.ui.viewer.drafts import Draft


def is_revealed(result: SlideResult, draft: Draft) -> bool:
    """Whether the model's answer is on screen: an unfamiliar slide's is only if asked for."""
    return not result.analysis.unfamiliar or draft.shown_anyway


def evidence(result: SlideResult, record: SlideRecord, draft: Draft) -> None:
    analysis = result.analysis
    if analysis.unfamiliar:
        markup.show("viewer/unfamiliar.html", text=analysis.warnings[0])
        draft.shown_anyway = st.toggle("Show anyway", draft.shown_anyway, f"anyway-{draft.key}")
    if is_revealed(result, draft):
        markup.show(
            "viewer/evidence.html",
            analysis=analysis,
            label=record.label,
            probabilities=wording.probabilities(result),
            areas=wording.areas(result),
            scope=wording.scope(result.model),
            warnings=[*analysis.warnings[analysis.unfamiliar :], *wording.notices(analysis)],
            caveat=wording.AREA_CAVEAT if analysis.prototypes else wording.NO_PROTOTYPES,
        )
    if analysis.grid is None and result.slide:
        markup.notice("Its feature file does not say where the patches lie, so there is no map.")
    for note in analysis.notes:
        markup.notice(note)
    if record.features and record.slide:
        st.caption(markup.plain(f"From the features in {record.features.name}."))


def retry_lost(task: SlideTask) -> None:
    """The partial result stays on screen until its replacement is complete."""
    job, queue = AnalyseJob(task, again=True), queues().analyses
    if queue.state(job.key):
        wait_for(queue, job, cancellable=True)
    else:
        st.button("Try the damaged patches again", on_click=lambda: queue.submit([job], first=True))


def scale_form(slide: Slide) -> None:
    """Ask for a slide's scale, or let its own be corrected."""
    with st.form(f"scale-{slide.path}", border=False):
        mpp = st.number_input(
            "Microns per pixel",
            MIN_MPP,
            MAX_MPP,
            slide.mpp,
            0.01,
            "%.4f",
            help="A 20× scan is about 0.5, and a 40× scan about 0.25.",
            placeholder="0.5 for 20×, 0.25 for 40×",
        )
        row = st.container(horizontal=True)
        save = row.form_submit_button(
            "Use this scale", type="secondary" if slide.mpp else "primary"
        )
        given = slide.corrected_mpp
        forget = given and row.form_submit_button("Use the file's own")
    if forget or (save and mpp and mpp != slide.mpp):
        save_scale(slide.path, None if forget else mpp)
        st.rerun()


def downloads(result: SlideResult) -> None:
    """Each file is made only when its button is pressed."""
    name = result.analysis.slide_id
    button = partial(st.download_button, on_click="ignore", width="stretch")
    for output in OUTPUTS:
        obstacle = output.obstacle(result)
        button(
            output.title,
            partial(output.make, result),
            f"{name}-{output.file}",
            output.mime,
            help=markup.plain(obstacle) or None,
            disabled=bool(obstacle),
            icon=":material/download:",
        )
    button(
        "Patch table (CSV)",
        lambda: table_bytes(patch_table(result.analysis)),
        f"{name}-patches.csv",
        "text/csv",
        icon=":material/download:",
    )
