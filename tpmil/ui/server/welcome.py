"""What the app says as it starts.

Streamlit's own greeting asks a web service for the machine's address, knows of no token, and opens
no browser for an app with routes.
"""

import socket
import threading
import webbrowser
from pathlib import Path

import streamlit as st

from tpmil.ui.server.accounts import can_tell_accounts


def greet(token: str, shared: list[Path]) -> None:
    address = st.get_option("server.address")
    names = [socket.gethostname(), "localhost"] if address in ("", "0.0.0.0", "::") else [address]
    links = [_link(name, token) for name in names]
    lines = ["TPMIL is running at", *(f"  {link}" for link in links)]
    if token:
        lines += ["Whoever has the link can open the demo, and:", *(f"  {path}" for path in shared)]
        lines += [] if shared else ["  nothing else, since no --slides or --model was given"]
    elif not can_tell_accounts():
        lines += ["If other people log in to this machine, they can open it too: use --share."]
    print("", *lines, "", sep="\n", flush=True)
    # A browser's arguments can be read by the machine's other users, so none is given a token.
    if not token and not st.get_option("server.headless"):
        threading.Thread(target=webbrowser.open, args=links, daemon=True).start()


def _link(name: str, token: str) -> str:
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    host = f"[{name}]" if ":" in name else name
    return f"{scheme}://{host}:{st.get_option('server.port')}/{token and f'?token={token}'}"
