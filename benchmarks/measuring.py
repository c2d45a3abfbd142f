"""A clean place to measure in, and the time and the most memory that something takes there."""

import os
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    output: str


@contextmanager
def peak_memory(pid):
    """Yields a list whose largest number is the peak, in GB, of a process with all its children."""
    process, samples, over = psutil.Process(pid), [0.0], threading.Event()

    def sample():
        while not over.wait(0.05):
            with suppress(psutil.Error):
                family = [each.memory_info() for each in (process, *process.children(True))]
                # They map the same libraries, which are in memory once. Only Linux says how much.
                shared = [getattr(each, "shared", 0) for each in family]
                samples.append((sum(each.rss for each in family) - sum(shared) + max(shared)) / 1e9)

    threading.Thread(target=sample).start()
    try:
        yield samples
    finally:
        over.set()


@contextmanager
def scratch():
    """A temporary folder, whose `home` holds the cache and the database from now on."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TPMIL_HOME"] = str(Path(folder, "home"))
        yield Path(folder)


@contextmanager
def timed(milliseconds):
    """Add the block's time to this list."""
    start = time.perf_counter()
    yield
    milliseconds.append(1000 * (time.perf_counter() - start))


def report(title, milliseconds):
    middle, worst = statistics.median(milliseconds), max(milliseconds)
    print(f"{title:<56}{middle:7.0f} ms median{worst:7.0f} ms worst  (n={len(milliseconds)})")


def measure(*command, **options):
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
        with peak_memory(process.pid) as samples:
            process.wait()
        seconds = time.perf_counter() - start
        output.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{output.read()}")
        return Measured(seconds, max(samples), output.read())
