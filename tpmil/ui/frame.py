"""What every page has around it."""

import streamlit as st

from tpmil.errors import TPMILError, sentence
from tpmil.export.wording import DISCLAIMER
from tpmil.files import app_dir
from tpmil.ui import markup
from tpmil.ui.server import STATIC


def draw() -> None:
    assets = app_dir() / "assets"
    st.set_page_config("TPMIL", str(assets / "icon.svg"), layout="wide")
    st.logo(str(assets / "logo.svg"), size="large")
    for sheet in sorted(STATIC.glob("*.css")):
        st.html(sheet)
    markup.show("disclaimer.html", text=DISCLAIMER)


def explain(error: Exception) -> bool:
    """Show an error that ended a page, in plain words. Streamlit logs it to the terminal."""
    known = isinstance(error, TPMILError | OSError)
    unknown = "Something went wrong in TPMIL. The terminal has the details."
    markup.notice(sentence(error) if known else unknown, "error")  # type: ignore[arg-type]
    return True
