"""The app's own widgets. Each is a script in its page's folder, which `mount.js` loads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from tpmil.ui.shared.markup import FOLDER

_LOADER = (FOLDER / "shared/mount.js").read_text("utf-8")


def mount(script: str, key: str, data: dict[str, Any], **handlers: Callable[[Any], None]) -> None:
    """Show the class that `ui/<script>.js` exports. It keeps its state through reruns.

    The script is given `data` on every run. When it calls `send(name, value)`, the handler of that
    name gets the value before the page runs again.
    """

    def relay(name: str) -> None:
        # A message can arrive just after its widget has left the page.
        if (value := st.session_state.get(key, {}).get(name)) is not None:
            handlers[name](value)

    callbacks: dict[str, Any] = {f"on_{name}_change": partial(relay, name) for name in handlers}
    component = st.components.v2.component("tpmil", js=_LOADER, isolate_styles=False)
    component(key=key, data={"script": script, **data}, **callbacks)


def clickable(key: str, layout: str, items: list[str], head: str = "", page: int = 1) -> str | None:
    """A list of HTML items, as a `layout` of app.css. Returns the `data-value` of one clicked."""
    clicked = f"{key}-clicked"
    data = {"layout": layout, "items": items, "head": head, "page": page}
    mount("shared/list", key, data, click=lambda value: st.session_state.update({clicked: value}))
    return st.session_state.pop(clicked, None)
