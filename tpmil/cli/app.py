"""`tpmil app`."""

import os
import runpy
import secrets
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Option

from tpmil.cli import options
from tpmil.files import app_dir
from tpmil.memory import lasting_imports


def app(
    slides: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="The folder of slides to open.")
    ] = None,
    model: Annotated[
        Path | None, Option(exists=True, help="A checkpoint, a run, or a folder of them.")
    ] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="The port to listen on. By default 8501.")
    ] = None,
    host: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Share the app on this network address, such as 0.0.0.0."),
    ] = None,
    share: Annotated[
        bool,
        Option("--share", help="Share the app on localhost only, for a proxy or an SSH tunnel."),
    ] = False,
    allow_training: Annotated[
        bool, Option("--allow-training", help="Let the visitors of a shared app train models.")
    ] = False,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
) -> None:
    """Open the app in a browser.

    A shared app prints a link with a token, and opens only what `--slides` and `--model` name.
    """
    if device != "auto":
        from tpmil.features.devices import choose_device

        choose_device(device)  # Refused in a sentence, before the server starts.
        os.environ["TPMIL_DEVICE"] = device
    if precision != "auto":
        os.environ["TPMIL_PRECISION"] = precision
    for name, path in ("TPMIL_SLIDES", slides), ("TPMIL_MODELS", model):
        if path:
            os.environ[name] = str(path.absolute())
    if allow_training:
        os.environ["TPMIL_ALLOW_TRAINING"] = "1"
    if share:
        os.environ.setdefault("TPMIL_TOKEN", secrets.token_urlsafe(24))
    _import_side_by_side()
    sys.argv = ["streamlit", "run", str(app_dir() / "app.py")]
    if port:
        sys.argv.append(f"--server.port={port}")
    if host:
        sys.argv.append(f"--server.address={host}")
    runpy.run_module("streamlit", run_name="__main__")


def _import_side_by_side() -> None:
    """The server and the first worker each take seconds to import torch and the rest."""
    from tpmil.jobs.worker import Worker, started_early

    started_early.append(Worker(preload=("tpmil.pipeline.slide.analyse", "timm")))
    with lasting_imports():
        import_module("tpmil.ui.state.queues")
