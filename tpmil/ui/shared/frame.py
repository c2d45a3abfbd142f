"""What every page has around it."""

import streamlit as st

from tpmil.errors import explain
from tpmil.files import app_dir
from tpmil.render.wording import DISCLAIMER
from tpmil.ui.shared import markup


def draw() -> None:
    assets = app_dir() / "assets"
    st.set_page_config("TPMIL", str(assets / "icon.svg"), layout="wide")
    st.logo(str(assets / "logo.svg"), size="large")
    # The shared styles come first, so that a page's own outrank them.
    for sheet in sorted(
        markup.FOLDER.glob("*/*.css"), key=lambda path: path.parent.name != "shared"
    ):
        st.html(sheet)
    markup.show("shared/disclaimer.html", text=DISCLAIMER)


def show_error(error: Exception) -> bool:
    """Show an error that ended a page, in plain words."""
    markup.notice(explain(error), "error")
    return True
