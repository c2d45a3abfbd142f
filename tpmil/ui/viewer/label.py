"""A slide's label, which may name the patient. Its script is label.js.

It has no route: it goes once for each click, over the connection of the tab that was clicked in.
"""

from base64 import b64encode
from typing import Any

import streamlit as st

from tpmil.errors import TPMILError
from tpmil.pipeline.slide.task import SlideTask
from tpmil.slides.slide import Slide
from tpmil.slides.tiles import jpeg
from tpmil.ui.server.served import url_of
from tpmil.ui.state import blind

_SIDE = 640


def ask(slide: str) -> None:
    st.session_state["label-of"] = slide


def offer(task: SlideTask, slide: Slide) -> dict[str, Any]:
    """Whether there is a label; and, on the run that follows a click, its picture."""
    asked = st.session_state.pop("label-of", None) == url_of(task)
    if blind.is_hidden(task):  # It may have the diagnosis written on it.
        return {"exists": False}
    try:
        picture = slide.label() if asked else None
    except TPMILError:
        return {"exists": True, "problem": "The label’s picture is damaged."}
    if picture is None:
        return {"exists": slide.has_label}
    picture.thumbnail((_SIDE, _SIDE))
    return {"exists": True, "picture": b64encode(jpeg(picture)).decode()}
