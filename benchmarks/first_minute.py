"""From `tpmil app` on an empty home to each first picture. The browser is open already.

python -m benchmarks.first_minute [--runs N] [--umap] [--busy PROCESSES]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import report
from tests.browsing import UMAP_SHOWN, App, chromium, go_to, new_page
from tpmil.features.encoder import Encoder

HEATMAP = ".viewer[data-slide] .provisional:not([hidden]), .verdict"
PAGES = {
    "Feature space": ".explorer[aria-busy=false]",
    "Prototypes": ".stApp:has(.tile img) .js-plotly-plot .main-svg",
}


def first_minute(page, home, titles, umap):
    """Yields what has shown, and the milliseconds that it took."""

    def wait(selector, since):
        # Playwright's own waits look only twice a second.
        page.wait_for_function("s => document.querySelector(s)", arg=selector, polling=50)
        return 1000 * (time.perf_counter() - since)

    start = time.perf_counter()
    with App(home) as app:
        page.goto(app.url, wait_until="commit")
        yield "The first heatmap, from the command", wait(HEATMAP, start)
        yield "The verdict, from the command", wait(".verdict", start)
        for title, after in zip(titles, ("at the verdict", "after the other"), strict=True):
            clicked = time.perf_counter()
            go_to(page, title)
            yield f"{title}, from a click {after}", wait(PAGES[title], clicked)
        if umap:
            go_to(page, "Feature space")
            page.set_default_timeout(600_000)
            yield "The first UMAP, from the command", wait(UMAP_SHOWN, start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=6)
    parser.add_argument("--umap", action="store_true", help="also wait for UMAP to compile")
    parser.add_argument("--busy", type=int, default=0, help="other processes that want a core")
    options, times = parser.parse_args(), defaultdict(list)
    Encoder()  # Downloads it, if need be.
    with chromium() as browser, ExitStack() as others:
        for _ in range(options.busy):
            others.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for run in range(options.runs):
            with tempfile.TemporaryDirectory() as scratch, new_page(browser) as page:
                os.environ["NUMBA_CACHE_DIR"] = str(Path(scratch, "numba"))
                titles = sorted(PAGES, reverse=bool(run % 2))
                for title, taken in first_minute(page, Path(scratch, "home"), titles, options.umap):
                    times[title].append(taken)
    for title, milliseconds in times.items():
        report(title, milliseconds)
