"""Correcting a slide's scale, and taking back what was left out as ink."""

from dataclasses import replace

import streamlit as st

from tpmil.analysis.outcome import Outcome
from tpmil.analysis.scoring import Analysis
from tpmil.errors import TPMILError
from tpmil.slides.scale import parse_scale
from tpmil.slides.slide import Slide
from tpmil.store.corrections import save_corrections
from tpmil.ui.shared import markup


def scale_form(slide: Slide, is_needed: bool) -> None:
    scale = f"{slide.mpp:.4g} µm per pixel" if slide.mpp else "not known"
    place = st.container() if is_needed else st.expander(f"Scale: {scale}", type="compact")
    with place, st.form(f"scale-{slide.path}-{slide.mpp}", border=False):
        # Not a number field, which drops a decimal comma and reads 0,5 as 5.
        shown = f"{slide.mpp:.4g}" if slide.mpp else ""
        text = st.text_input("Microns per pixel", shown, placeholder="0.5 for 20×, 0.25 for 40×")
        row = st.container(horizontal=True)
        save = row.form_submit_button(
            "Use this scale", type="primary" if is_needed else "secondary"
        )
        forget = slide.corrections.mpp and row.form_submit_button("Use the file's own")
        try:
            if forget or (save and text != shown):
                mpp = None if forget else parse_scale(text)
                save_corrections(slide.path, replace(slide.corrections, mpp=mpp))
                st.rerun()
        except TPMILError as error:
            markup.notice(error.message, "error")


def ink_switch(slide: Slide, analysis: Analysis | None, outcome: Outcome | None) -> None:
    """It shows only where it would change something."""
    kept, all_ink = (
        slide.corrections.keep_ink,
        outcome and outcome.status == "no_tissue" and outcome.hint,
    )
    if kept or all_ink or (analysis and analysis.inked):
        st.toggle(
            "Analyse what looks like ink",
            kept,
            f"ink-{slide.path}-{kept}",
            on_change=save_corrections,
            args=(slide.path, replace(slide.corrections, keep_ink=not kept)),
        )
