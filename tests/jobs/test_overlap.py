import threading
from types import SimpleNamespace

import pytest
import torch

from tests.drawing import PINK, draw, write_slide
from tpmil.analysis.outcome import Outcome
from tpmil.errors import DeviceError
from tpmil.features.encoder import Encoder
from tpmil.features.files import read_bag
from tpmil.jobs.overlap import run_overlapped
from tpmil.pipeline import extract
from tpmil.pipeline.slide import encoding
from tpmil.progress import Progress, Stopped, ignore_progress

PATIENCE = 120


@pytest.fixture
def slides(tmp_path):
    pictures = (draw((512, 512), blobs=[(0.5, 0.5, 0.45, PINK)], seed=seed) for seed in range(4))
    return [write_slide(tmp_path / f"{n}.tiff", pixels) for n, pixels in enumerate(pictures)]


@pytest.fixture
def as_on_gpu(monkeypatch):
    return lambda: monkeypatch.setattr("tpmil.pipeline.batch.encodes_on_gpu", lambda: True)


def test_a_slide_is_encoded_while_the_last_is_written_and_the_next_is_cut(
    slides, tmp_path, monkeypatch, as_on_gpu
):
    alone = extract.extract(slides[:3], tmp_path / "alone", input_size=32, device="cpu")
    monkeypatch.setenv("TPMIL_HOME", str(tmp_path / "another home"))
    together = threading.Barrier(3, timeout=PATIENCE)

    def meet(module, name, stem):
        def wrapped(*arguments):
            if stem in (getattr(arguments[0], "id", ""), getattr(arguments[0], "slide_id", "")):
                together.wait()
            return original(*arguments)

        original = getattr(module, name)
        monkeypatch.setattr(module, name, wrapped)

    meet(extract, "write_bag", "0")
    meet(encoding, "Extraction", "1")
    meet(encoding, "patches_of", "2")
    as_on_gpu()
    table = extract.extract(slides[:3], tmp_path / "together", input_size=32, device="cpu")
    assert table.equals(alone) and set(table.status) == {"ok"}
    for name in "0.h5", "1.h5", "2.h5":
        ours, theirs = (read_bag(tmp_path / each / name).features for each in ("together", "alone"))
        assert torch.equal(ours, theirs)


def test_a_device_error_fails_a_commands_slides(slides, tmp_path, monkeypatch, as_on_gpu):
    def fail(*_):
        raise DeviceError("The GPU failed.")

    as_on_gpu()
    monkeypatch.setattr(Encoder, "__call__", fail)
    table = extract.extract(slides, tmp_path / "out", input_size=32, progress=ignore_progress)
    assert (list(table.status), set(table.message)) == (["failed"] * 4, {"The GPU failed."})


def test_progress_and_outcomes_keep_their_order_and_come_on_the_callers_thread():
    second_done, seen = threading.Event(), []

    def first(progress):
        assert second_done.wait(PATIENCE)
        progress(Progress("first"))

    def second(progress):
        progress(Progress("second"))
        second_done.set()
        return Outcome("partial")

    jobs = [SimpleNamespace(run=run) for run in (first, second)]
    ended = run_overlapped(jobs, lambda step: seen.append((step.stage, threading.get_ident())))
    assert list(ended) == [(jobs[0], Outcome("ok")), (jobs[1], Outcome("partial"))]
    assert seen == [(stage, threading.get_ident()) for stage in ("first", "second")]


def test_ctrl_c_stops_the_jobs_under_way_and_starts_no_more():
    begun, stopped = threading.Barrier(3, timeout=PATIENCE), []

    def endless(progress):
        begun.wait()
        try:
            while True:
                progress(Progress("Working"))
        except Stopped:
            stopped.append(True)
            raise

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(run_overlapped([SimpleNamespace(run=endless)] * 9, interrupt))
    assert (len(stopped), begun.broken) == (3, False)
