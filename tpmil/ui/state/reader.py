"""Who reads in this browser, and whether blind. shared/reader.js keeps both in cookies.

They are not in the address, or a copied link would have a colleague sign with the sender's name.
"""

from urllib.parse import unquote

import streamlit as st

from tpmil.ui.shared import components
from tpmil.ui.state import address
from tpmil.ui.state.history import history


def name() -> str:
    """Empty until the reader has given one."""
    return st.session_state.setdefault("reader", unquote(_cookie("tpmil-reader")))


def is_blind() -> bool:
    """It holds for a whole session, since the switch loads the page again. A link can set it."""
    by_link = address.view().pop("blind", None) == "1"
    return st.session_state.setdefault("blind", by_link or bool(_cookie("tpmil-blind")))


def controls() -> None:
    """The reader's name and the blind switch."""
    _mount("reader-controls", known=[] if is_blind() else history().readers)


def ask(key: str = "ask-name") -> str:
    """The reader's name. While there is none, this draws a button that asks for it."""
    if not name():
        _mount(key, asking=True)
    return name()


def _mount(key: str, **data: object) -> None:
    def rename(sent: dict[str, str]) -> None:
        st.session_state.reader = sent["name"]

    data |= {"name": name(), "blind": is_blind()}
    components.mount("shared/reader", key, data, rename=rename)


def _cookie(key: str) -> str:
    """As it was when the tab connected."""
    return st.context.cookies.get(key, "")
