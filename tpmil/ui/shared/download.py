"""A button for a file that is made at the click. Its script is download.js.

Streamlit's own gets a new address on every run of the page, and loses a click that meets a run.
"""

from collections.abc import Callable
from secrets import token_hex
from weakref import WeakValueDictionary

import streamlit as st
from starlette.requests import Request
from starlette.responses import Response

from tpmil.errors import TPMILError, explain
from tpmil.store.keys import key_of
from tpmil.ui.server.routes import json_response, uncached
from tpmil.ui.shared import components

# Each tab's session keeps its own alive, so they go when the tab does.
_makers: WeakValueDictionary[str, Callable[[], bytes]] = WeakValueDictionary()


def download_button(
    title: str, make: Callable[[], bytes], file_name: str, obstacle: str = ""
) -> None:
    """`make` runs outside the page's script. An `obstacle` disables the button, and says why."""
    key = key_of(st.session_state.setdefault("download-secret", token_hex()), title, file_name)
    _makers[key] = st.session_state.setdefault("downloads", {})[title] = make
    data = {"title": title, "url": f"api/downloads/{key}", "name": file_name, "obstacle": obstacle}
    components.mount("shared/download", f"download-{key_of(title)}", data)


def serve_download(request: Request) -> Response:
    make = _makers.get(request.path_params["key"])
    if make is None:
        return json_response({"problem": "The page has changed. Try again."}, 404)
    try:
        return uncached(make(), "application/octet-stream")
    except (TPMILError, OSError) as error:
        return json_response({"problem": explain(error)}, 422)
