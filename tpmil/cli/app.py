"""`tpmil app`."""

import os
import runpy
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from tpmil.files import app_dir


def app(
    slides: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="The folder of slides to open.")
    ] = None,
    model: Annotated[
        Path | None, Option(exists=True, help="A checkpoint, a run, or a folder of them.")
    ] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default 8501.")] = None,
) -> None:
    """Open the app in a browser."""
    for name, path in ("TPMIL_SLIDES", slides), ("TPMIL_MODELS", model):
        if path:
            os.environ[name] = str(path.absolute())
    sys.argv = ["streamlit", "run", str(app_dir() / "app.py")]
    if port:
        sys.argv.append(f"--server.port={port}")
    runpy.run_module("streamlit", run_name="__main__")
