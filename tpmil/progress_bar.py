"""Progress as text: a bar in a terminal or a notebook, and plain lines in a log file."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from tpmil.progress import Progress, ProgressCallback

_FORMAT = "{desc} {percentage:3.0f}%|{bar:20}| {remaining} left{postfix}"

# Libraries that we import look for Jupyter's widgets, which none of our bars needs.
warnings.filterwarnings("ignore", "IProgress not found")


@contextmanager
def progress_bar(
    callback: ProgressCallback | None = None, logged_stage: str = ""
) -> Iterator[ProgressCallback]:
    """Yield `callback` if there is one, and otherwise one that prints.

    A log file gets no bar. It gets a line for every tenth of `logged_stage` instead.
    """
    if callback:  # Even a hidden bar makes a semaphore, which a worker would leak as it ends.
        yield callback
        return
    # A text bar needs no widget extension, so it works in every kind of notebook.
    live = "ipykernel" in sys.modules or sys.stdout.isatty()
    tenths = 0

    def show(now: Progress) -> None:
        nonlocal tenths
        if now.message:
            bar.write(now.message, sys.stderr if now.is_error else sys.stdout)
        elif live:
            if now.stage != bar.desc:
                bar.desc = now.stage
                bar.reset()
            bar.set_postfix_str(now.detail, refresh=False)
            bar.update(min(1, now.fraction) - bar.n)
        elif now.stage == logged_stage and int(10 * now.fraction) > tenths:
            tenths = int(10 * now.fraction)
            bar.write(f"{now.stage}: {10 * tenths}%")
        if not live:
            sys.stdout.flush()

    options = {"bar_format": _FORMAT, "leave": False, "miniters": 0, "smoothing": 0}
    with tqdm(total=1, file=sys.stdout, disable=not live, **options) as bar:
        yield show
