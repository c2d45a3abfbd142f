"""A tab's view: all that it has chosen, kept in its address. Its script is shared/address.js.

Reload, Back and a copied link then show the same thing. What could name a patient, or is long, is
stored on the server, and the address holds only its key.
"""

import json
from collections.abc import Container
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl
from uuid import uuid4

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from tpmil.ui.shared import components
from tpmil.ui.state.history import history

# The viewer's and the plot's scripts write these themselves.
_OF_SCRIPTS = "x", "y", "zoom", "rotation", "layer", "look", "range", "draw"


def view() -> dict[str, str]:
    """It stays one object, so a download that is made later still reads what is on screen."""
    return st.session_state.setdefault("view", {})


def read() -> None:
    """Take the view from the address if the tab is new or has gone back.

    Any other run may report an address that has changed since the browser asked for it.
    """
    run = get_script_run_ctx()
    if run and ("view" not in st.session_state or (run.is_history_navigation and run.query_string)):
        view().clear()
        view().update(pair for pair in parse_qsl(run.query_string) if pair[0] not in _OF_SCRIPTS)


def write() -> None:
    """Streamlit's own way would add a step to the browser's history for every change."""
    session = st.session_state.setdefault("session", uuid4().hex)
    data = {"view": view(), "kept": _OF_SCRIPTS, "session": session, "run": uuid4().hex}
    components.mount("shared/address", "address", data)


def get(name: str, default: Any = None, private: bool = False) -> Any:
    text = view().get(name)
    if text is None or private:
        return history().value_of(text, default) if text else default
    with suppress(ValueError):
        return text if isinstance(default, str) else json.loads(text)
    return default


def put(name: str, value: Any, default: Any = None, private: bool = False) -> None:
    if value == default:
        view().pop(name, None)
    elif private:
        view()[name] = history().key_for(value)
    else:
        view()[name] = value if isinstance(value, str) else json.dumps(value)


def widget(
    name: str, default: Any, options: Container[Any] | None = None, private: bool = False
) -> dict[str, Any]:
    """The arguments that keep a widget's value in the address. One that is no option is ignored."""
    value, key = get(name, default, private), f"view-{name}"
    if default is not None and type(value) is not type(default):
        value = default
    if options is not None and isinstance(default, list):
        value = [each for each in value if isinstance(each, str) and each in options]
    elif options is not None and value not in options:
        value = default
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {"key": key, "on_change": lambda: put(name, st.session_state[key], default, private)}
