"""Putting text on a page. Names and notes come from users, and must stay text."""

import re
from pathlib import Path
from typing import Any, Literal, NoReturn

import jinja2
import plotly.graph_objects as go
import streamlit as st

FOLDER = Path(__file__).parents[1]
"""Holds a folder for each page, with its templates, scripts and styles."""

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


def macros(template: str) -> Any:
    """A template's macros, as functions that return HTML."""
    return _templates.get_template(template).module


def show(template: str, **values: Any) -> None:
    st.html(_templates.get_template(template).render(values))


def notice(text: str, kind: Literal["note", "warning", "error"] = "note") -> None:
    show("shared/notice.html", text=text, kind=kind)


class PageEnd(Exception):
    """Ends a page early. After `st.stop`, the address could no longer be written."""


def empty(heading: str, text: str) -> None:
    """What a page says in place of its content."""
    show("shared/empty.html", heading=heading, text=text)


def end_with(heading: str, text: str) -> NoReturn:
    empty(heading, text)
    raise PageEnd


def chart(figure: go.Figure) -> None:
    st.plotly_chart(figure.update_layout(height=400), theme=None, config={"displaylogo": False})


def plain(text: str) -> str:
    """Text for a Streamlit label, which would otherwise be read as Markdown."""
    # Streamlit finds its :emoji: and links after unescaping, so a word joiner breaks those up.
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text).replace(":", ":\u2060")


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(1, round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
