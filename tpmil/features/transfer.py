"""One download from Hugging Face, which can be stopped even while the network is silent."""

import logging
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm

from tpmil.progress import Progress, ProgressCallback, Stopped

_STAGE, _THREAD = "Downloading the encoder", "tpmil-download"
_REPORT_SECONDS, _CLEANUP_SECONDS = 0.2, 2

# Its HTTP client overflows on a timeout of over 24 days, which is how some sites say "never".
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)

_Events = SimpleQueue[Progress | Path | BaseException]


def download(repository: str, file: str, progress: ProgressCallback) -> Path:
    """The file's path in the hub's cache. The hub's own errors pass through.

    The hub blocks without calling back, so it gets a thread, and this one keeps calling `progress`.
    """
    events, stop = _Events(), threading.Event()

    def work() -> None:
        try:
            _check_reachable(repository, file)
            bar = _reporting_bar(events, stop)
            events.put(Path(huggingface_hub.hf_hub_download(repository, file, tqdm_class=bar)))
        except BaseException as error:
            events.put(error)

    for handler in logging.getLogger("huggingface_hub").handlers:
        handler.addFilter(_worth_logging)
    thread = threading.Thread(target=work, name=_THREAD, daemon=True)
    thread.start()
    event: Progress | Path | BaseException = Progress(_STAGE)
    try:
        while isinstance(event, Progress):
            progress(event)
            with suppress(Empty):
                event = events.get(timeout=_REPORT_SECONDS)
    finally:
        stop.set()
        thread.join(_CLEANUP_SECONDS)  # The hub deletes its partial file as it stops.
    if isinstance(event, BaseException):
        raise event
    return event


def _check_reachable(repository: str, file: str) -> None:
    """The hub would wait over six minutes for a silent server, whatever its timeouts are set to."""
    url = huggingface_hub.hf_hub_url(repository, file)
    with suppress(HfHubHTTPError):  # The server answered, and the hub knows when to ask again.
        huggingface_hub.get_hf_file_metadata(url, timeout=3 * constants.HF_HUB_ETAG_TIMEOUT)


def _reporting_bar(events: _Events, stop: threading.Event) -> Any:
    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})
            self.update(0)

        def update(self, n: float = 1) -> None:
            if stop.is_set():
                raise Stopped
            self.n += n
            events.put(Progress(_STAGE, self.n, self.total or 0))

    return Bar


def _worth_logging(record: logging.LogRecord) -> bool:
    """A warning for every retry would bury our message. HF_HUB_VERBOSITY=info brings them back."""
    verbose = logging.getLogger(record.name).isEnabledFor(logging.INFO)
    return verbose or record.threadName != _THREAD or record.levelno > logging.WARNING
