"""Choosing a folder or a file on the machine that runs the app."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

import streamlit as st

from tpmil.ui.shared import markup
from tpmil.ui.state.allowlist import OUTSIDE
from tpmil.ui.state.library import library

_MOST = 300


def browse(key: str, start: Path, suffixes: Collection[str] = ()) -> Path | None:
    """The folder being looked at or, given `suffixes`, a file in it that was clicked or typed.

    None if it cannot be opened. In a shared app, an empty path lists the folders that are shared.
    """

    allows = library().allowlist.allows

    def go(path: Path) -> Callable[[], None]:
        return lambda: st.session_state.update({key: text_of(path)})

    def text_of(path: Path) -> str:
        return str(path) if allows(path) else ""

    st.session_state.setdefault(key, text_of(start))
    with st.container(horizontal=True, vertical_alignment="center"):
        up = st.container(width="content")
        hint = "The shared folders" if library().is_shared else str(start)
        typed = st.text_input("Path", key=key, placeholder=hint, label_visibility="collapsed")
    path = _path_of(typed) or (None if library().is_shared else start)
    if path and not allows(path):
        path = None
        markup.notice(OUTSIDE, "error")
    folder = path
    try:
        folder = path.parent if path and path.is_file() else path
        children = library().children(folder, suffixes)
    except OSError as error:
        markup.notice(f"{path} cannot be opened: {error.strerror}.", "error")
        path, children = None, []
    above = go(folder.parent) if folder else None
    up.button("Up", f"{key}-up", icon=":material/arrow_upward:", on_click=above, disabled=not above)
    with st.container(height=190, gap=None, key=f"browse-{key}"):
        for child in children[:_MOST]:
            icon = ":material/folder:" if child.info.is_dir() else ":material/description:"
            label = markup.plain(child.name)
            st.button(label, f"{key}-{child}", icon=icon, type="tertiary", on_click=go(child))
        if len(children) > _MOST:
            st.caption(f"And {len(children) - _MOST:,} more. Type the path of one of those.")
        elif not children:
            st.caption("Nothing to choose in here." if suffixes else "No folders in here.")
    return path if suffixes else path and (folder if allows(folder) else None)


def _path_of(typed: str) -> Path | None:
    # Windows copies a path with quotes around it.
    text = typed.strip().strip('"').replace("\0", "")
    # Unlike pathlib's, these take `..` out without a look at the disk, and pass an unknown `~name`.
    return Path(os.path.abspath(os.path.expanduser(text))) if text else None  # noqa: PTH100, PTH111
