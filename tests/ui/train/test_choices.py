"""What the Train page's lists offer."""

from types import SimpleNamespace

from streamlit.testing.v1 import AppTest

from tpmil.pipeline.slide.encoding import EncoderOptions

PAGE = """
from pathlib import Path
import streamlit as st
from tpmil.pipeline.training.request import TrainRequest
from tpmil.ui.train.choices import advanced

st.session_state.request = advanced(TrainRequest(Path(), (), (Path("a.csv"),)), encodes=False)
"""


def test_every_method_on_offer_is_one_that_trains(monkeypatch):
    """Tissue patterns and taught maps are kinds of model too, but slide labels make neither."""
    queues = SimpleNamespace(options=EncoderOptions())
    monkeypatch.setattr("tpmil.ui.train.choices.queues", lambda: queues)
    page, methods = AppTest.from_string(PAGE, default_timeout=150).run(), []
    for index in range(len(page.selectbox("view-method").options)):
        page.selectbox("view-method").select_index(index).run()
        methods.append(page.session_state.request.options.settings.name)
    assert methods == ["tpmil", "paper", "abmil", "clam", "mean"]

    page.session_state.view = {"method": "taught"}  # As an edited address would have it.
    assert page.run().session_state.request.method is None
