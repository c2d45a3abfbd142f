"""What stands beside the slide: the evidence, the slide's scale and the downloads."""

from functools import partial

import streamlit as st

from tpmil.export import wording
from tpmil.export.case import Case
from tpmil.export.outputs import OUTPUTS
from tpmil.export.tables import patch_table
from tpmil.slides.scale import MAX_MPP, MIN_MPP
from tpmil.slides.slide import Slide
from tpmil.tables import table_bytes
from tpmil.ui import markup
from tpmil.ui.drafts import Draft
from tpmil.workspace.library import Entry
from tpmil.workspace.workspace import workspace


def is_revealed(case: Case, draft: Draft) -> bool:
    """Whether the model's answer is on screen: an unfamiliar slide's is only if asked for."""
    return not case.analysis.unfamiliar or draft.shown_anyway


def evidence(case: Case, entry: Entry, draft: Draft) -> None:
    analysis = case.analysis
    if analysis.unfamiliar:
        markup.show("unfamiliar.html", text=analysis.warnings[0])
        draft.shown_anyway = st.toggle("Show anyway", draft.shown_anyway, f"anyway-{draft.key}")
    if is_revealed(case, draft):
        markup.show(
            "evidence.html",
            analysis=analysis,
            label=entry.label,
            probabilities=wording.probabilities(case),
            areas=wording.areas(case),
            scope=wording.scope(case.run.model),
            warnings=[*analysis.warnings[analysis.unfamiliar :], *wording.notices(analysis)],
            caveat=wording.AREA_CAVEAT if analysis.prototypes else wording.NO_PROTOTYPES,
        )
    if analysis.grid is None and case.slide:
        markup.notice("Its feature file does not say where the patches lie, so there is no map.")
    for note in analysis.notes:
        markup.notice(note)
    if entry.features and entry.slide:
        st.caption(markup.plain(f"From the features in {entry.features.name}."))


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
        given = workspace().settings.scale_of(slide.path)
        forget = given and row.form_submit_button("Use the file's own")
    if forget or (save and mpp and mpp != slide.mpp):
        workspace().settings.set_scale(slide.path, None if forget else mpp)
        st.rerun()


def downloads(case: Case) -> None:
    """Each file is made only when its button is pressed."""
    name = case.analysis.slide_id
    button = partial(st.download_button, on_click="ignore", width="stretch")
    for output in OUTPUTS:
        obstacle = output.obstacle(case)
        button(
            output.title,
            partial(output.make, case),
            f"{name}-{output.file}",
            output.mime,
            help=markup.plain(obstacle) or None,
            disabled=bool(obstacle),
            icon=":material/download:",
        )
    button(
        "Patch table (CSV)",
        lambda: table_bytes(patch_table(case.analysis)),
        f"{name}-patches.csv",
        "text/csv",
        icon=":material/download:",
    )
