"""Choosing a folder or a file on the machine that runs the app."""

from collections.abc import Callable, Collection
from pathlib import Path

import streamlit as st

from tpmil.ui import markup

_MOST = 300


def browse(key: str, start: Path, suffixes: Collection[str] = ()) -> Path:
    """The folder being looked at or, given `suffixes`, a file in it that was clicked or typed."""

    def go(path: Path) -> Callable[[], None]:
        return lambda: st.session_state.update({key: str(path)})

    st.session_state.setdefault(key, str(start))
    with st.container(horizontal=True, vertical_alignment="center"):
        up = st.container(width="content")
        typed = st.text_input("Path", key=key, label_visibility="collapsed")
    # Windows copies a path with quotes around it.
    path = Path(typed.strip().strip('"') or start).expanduser().absolute()
    try:
        folder = path.parent if path.is_file() else path
        children = sorted(
            (not child.is_dir(), child.name.casefold(), child)
            for child in folder.iterdir()
            if not child.name.startswith(".")
            and (child.suffix.lower() in suffixes or child.is_dir())
        )
    except OSError as error:
        folder, children = path, []
        markup.notice(f"{path} cannot be opened: {error.strerror}.", "error")
    up.button("Up", f"{key}-up", icon=":material/arrow_upward:", on_click=go(folder.parent))
    with st.container(height=190, gap=None, key=f"browse-{key}"):
        for is_file, _, child in children[:_MOST]:
            icon = ":material/description:" if is_file else ":material/folder:"
            label = markup.plain(child.name)
            st.button(label, f"{key}-{child}", icon=icon, type="tertiary", on_click=go(child))
        if len(children) > _MOST:
            st.caption(f"And {len(children) - _MOST:,} more. Type the path of one of those.")
        elif not children:
            st.caption("Nothing to choose in here." if suffixes else "No folders in here.")
    return path if suffixes else folder
