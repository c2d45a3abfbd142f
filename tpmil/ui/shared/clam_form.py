"""Asking for what a checkpoint of CLAM's does not record: its classes and its recipe."""

from pathlib import Path

import streamlit as st

from tpmil.errors import TPMILError
from tpmil.features.catalogue import CATALOGUE, given_recipe
from tpmil.features.recipe import DEFAULT_ENCODER, DEFAULT_RECIPE, DEFAULT_WIDTH, Recipe
from tpmil.render.wording import encoder_note
from tpmil.slides.scale import parse_scale
from tpmil.ui.shared import markup
from tpmil.ui.state.library import library

SUFFIX = ".pt"
_UNKNOWN = "Not known"


def ask(path: Path) -> Path | None:
    """The imported checkpoint, once the user has asked for it."""
    if not path.is_file():
        raise TPMILError(f"There is no file at {path}.")
    count, width = library().clam_sizes(path)
    st.caption(
        f"This CLAM model tells {count} classes apart, and its file does not name them. Give them "
        "in the order of the `label_dict` that it was trained with: in another order, its answers "
        "are misnamed."
    )
    row = st.container(horizontal=True, gap="xsmall")
    classes = tuple(
        row.text_input(f"Class {n}", key=f"clam-{path}-{n}", width=160).strip()
        for n in range(count)
    )
    recipe = _recipe(path, width)
    if st.button("Import and use", type="primary"):
        return library().import_clam(path, classes, recipe)
    return None


def _recipe(path: Path, width: int) -> Recipe:
    usual, row = DEFAULT_RECIPE, st.container(horizontal=True, gap="xsmall")
    names = [name for name in CATALOGUE if name != DEFAULT_ENCODER]
    names = [DEFAULT_ENCODER, *names, _UNKNOWN] if width == DEFAULT_WIDTH else [_UNKNOWN, *names]
    may_type = not library().is_shared
    encoder = row.selectbox("Encoder", names, key=f"clam-{path}", accept_new_options=may_type)
    # Not a number field, which drops a decimal comma and reads 0,5 as 5.
    mpp = row.text_input("µm per pixel", str(usual.mpp), width=110)
    patch = row.number_input("Patch, in px", 32, 4096, usual.patch_size, 32, width=130)
    side = row.number_input("Resized to", 32, 1024, usual.input_size, 32, width=130)
    known = encoder != _UNKNOWN
    recipe = given_recipe(
        encoder if known else None, parse_scale(mpp), patch, side if known else None
    )
    advice = "Older releases of CLAM did not resize, and need 256 in both fields."
    st.caption(
        markup.plain(f"It takes {width:,} features per patch. {advice} {encoder_note(recipe)}")
    )
    return recipe
