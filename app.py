"""Run with `streamlit run app.py`."""

import streamlit as st

from tpmil.ui.server import app as server
from tpmil.ui.shared import frame


def main() -> None:
    frame.draw()
    page = st.navigation(
        [
            st.Page("pages/viewer.py", title="Viewer", icon=":material/biotech:", default=True),
            st.Page("pages/slides.py", title="Slides", icon=":material/list_alt:"),
            st.Page("pages/feature_space.py", title="Feature space", icon=":material/grain:"),
            st.Page("pages/prototypes.py", title="Prototypes", icon=":material/category:"),
            st.Page("pages/train.py", title="Train", icon=":material/school:"),
            st.Page("pages/evaluation.py", title="Evaluation", icon=":material/monitoring:"),
        ],
        position="top",
    )
    frame.run(page)


app = st.App(
    main,
    routes=server.ROUTES,
    middleware=server.MIDDLEWARE,
    lifespan=server.lifespan,
    on_script_error=frame.show_error,
)
