"""What the fork server of forking.py does once, so that none of its children has to."""

import atexit
import os
from importlib import import_module

from tpmil.memory import lasting_imports

_MODULES = (
    *("timm", "sklearn.linear_model", "sklearn.neighbors", "streamlit.web.cli"),
    *("tpmil.cli.main", "tpmil.api", "tpmil.pipeline.training.job", "tpmil.ui.shared.frame"),
    "tests.forking",
)

with lasting_imports():
    import torch

    from tests import encoders

    torch.set_num_threads(1)  # A team of threads does not survive a fork.
    for name in _MODULES:
        import_module(name)
    encoders.reuse_default_network()
    encoders.build_ahead()
    encoders.obey_limit()

atexit.register(os._exit, 0)  # What is frozen is never freed, which triton would report as leaks.
