"""Encoder weights: from the user's encoders folder, or downloaded once from Hugging Face."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import GatedRepoError
from tqdm import tqdm

from tpmil.errors import TPMILError
from tpmil.files import data_dir

Report = Callable[[int, int], None]
"""Told how much of how much is done."""


def supplied_path(repository: str, file: str) -> Path:
    """Where a machine without internet is given this file."""
    return data_dir() / "encoders" / repository / file


def on_disk(repository: str, file: str) -> Path | None:
    supplied = supplied_path(repository, file)
    if supplied.is_file():
        return supplied
    cached = huggingface_hub.try_to_load_from_cache(repository, file)
    return Path(cached) if isinstance(cached, str) else None


def fetch(repository: str, file: str, report: Report | None = None) -> Path:
    """The file's path. The network is not touched when it is already on this machine."""
    if path := on_disk(repository, file):
        return path
    page, folder = f"https://huggingface.co/{repository}", supplied_path(repository, file).parent
    if "/" not in repository:
        raise TPMILError(
            f"The weights of {repository} are not on Hugging Face: save them as {folder / file}, "
            "or pass them with --weights."
        )
    try:
        bar = _reporting_bar(report) if report else None
        return Path(huggingface_hub.hf_hub_download(repository, file, tqdm_class=bar))
    except GatedRepoError as error:
        raise TPMILError(
            f"The encoder {repository} is gated: ask for access at {page}, then sign in on this "
            "machine with `hf auth login`."
        ) from error
    except Exception as error:  # The hub lets its HTTP client's own errors through.
        raise TPMILError(
            f"The encoder {repository} could not be downloaded. Without internet, get {file} from "
            f"{page} on another machine and put it in {folder}."
        ) from error


def _reporting_bar(report: Report) -> Any:
    class Bar(tqdm):
        def display(self, *_: Any, **__: Any) -> None:
            report(int(self.n), int(self.total or 0))

    return Bar
