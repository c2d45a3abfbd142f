"""What every page has around it."""

from contextlib import suppress

import streamlit as st

from tpmil.errors import TPMILError, explain
from tpmil.files import app_dir
from tpmil.memory import return_freed_memory
from tpmil.render.wording import DISCLAIMER
from tpmil.ui.shared import markup, toolbar
from tpmil.ui.slides import reading_list
from tpmil.ui.state import address, blind

_NOT_BUILT = "The viewer is not built yet: run “pip install -r requirements.txt” in this folder."


def run(page: st.Page) -> None:
    if not (markup.FOLDER / "shared" / "vendor").is_dir():
        markup.notice(_NOT_BUILT, "error")
        return
    address.read()
    try:
        with suppress(markup.PageEnd):
            _show(page)
        toolbar.draw_other_demo_slides()
    except (TPMILError, OSError) as error:  # Left to Streamlit, it would log the slide's name.
        show_error(error)
    address.write()
    return_freed_memory()


def _show(page: st.Page) -> None:
    if blind.allows_page(page.title):
        page.run()
    elif page.title == "Slides":
        reading_list.show()
    else:
        toolbar.folder_and_model()
        text = (
            "This page could reveal results for slides that you have not read. Switch Blind off to "
            "see it."
        )
        markup.empty("Hidden while you read blind", text)


def draw() -> None:
    """It comes before the navigation, which would otherwise fetch the tab's icon from Google."""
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
