"""Real schedulers and workers, on loopback."""

import os
import platform
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import dask
import pytest
import torch
from distributed import Client, LocalCluster, get_worker
from pandas.testing import assert_frame_equal

from tests.drawing import PINK, draw, write_slide
from tpmil.analysis.outcome import Outcome
from tpmil.cohort.records import SlideRecord
from tpmil.errors import DeviceError, TPMILError
from tpmil.features.files import read_bag
from tpmil.jobs.cluster import run_on_cluster
from tpmil.pipeline.batch import run_batch
from tpmil.progress import Progress, Stopped
from tpmil.progress_bar import progress_bar
from tpmil.tables import read_table

PATIENCE = 300
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
started, stopped = threading.Event(), threading.Event()


@dataclass(frozen=True)
class FakeBatchJob:
    """Does what its input's name says. Its workers are threads of this process."""

    record: SlideRecord
    unfit: tuple[int, ...] = ()
    needs = ()

    def prepare(self, progress):
        if get_worker().name in self.unfit:
            raise TPMILError("This machine has no device “cuda”.")
        return "Ready."

    def run(self, progress):
        worker, path, deadline = get_worker(), self.record.source, time.monotonic() + PATIENCE
        if path.suffix == ".gpu" and worker.name == 0:
            started.set()
            raise DeviceError("The GPU failed.")
        if path.suffix == ".gpu":
            started.wait(PATIENCE)
        if path.name == "poison":
            worker.loop.add_callback(worker.batched_stream.abort)
        while path.name in ("poison", "endless") and time.monotonic() < deadline:
            started.set()
            if worker.status.name != "running":
                break
            try:
                progress(Progress("Working"))
            except Stopped:
                stopped.set()
                raise
            time.sleep(0.01)
        return Outcome("ok", message=f"{worker.name} had {len(worker.state.executing)}")


@pytest.fixture
def threads():
    options = {"n_workers": 2, "threads_per_worker": 4, "processes": False}
    with LocalCluster(**options, **LOOPBACK, silence_logs=50) as cluster:
        yield cluster


def jobs_for(names, unfit=()):
    return [FakeBatchJob(SlideRecord(Path(name)), unfit) for name in names]


def outcomes_of(cluster, names, out, unfit=()):
    with progress_bar() as progress:
        outcomes = run_batch(jobs_for(names, unfit), out, cluster.scheduler_address, progress)
    return dict(zip(names, outcomes, strict=True))


def test_a_worker_of_many_threads_gets_one_slide_at_a_time(threads, tmp_path):
    names = [f"s{n}" for n in range(12, 0, -1)]
    done = outcomes_of(threads, names, tmp_path)
    assert list(done) == names
    assert {outcome.message for outcome in done.values()} == {"0 had 1", "1 had 1"}
    assert not list(tmp_path.iterdir())


def test_a_slide_that_kills_its_workers_fails_alone(threads, tmp_path):
    done = outcomes_of(threads, ["poison", "a", "b", "c"], tmp_path)
    assert [outcome.status for outcome in done.values()] == ["failed", "ok", "ok", "ok"]
    assert done["poison"].message.startswith("2 workers stopped while working on poison.")


def test_a_worker_that_cannot_work_is_left_out_and_costs_no_slide(threads, tmp_path, capsys):
    done = outcomes_of(threads, "abcd", tmp_path, unfit=(0,))
    assert {outcome.message for outcome in done.values()} == {"1 had 1"}
    with pytest.raises(TPMILError, match="None of the cluster's workers"):
        outcomes_of(threads, "abcd", tmp_path, unfit=(0, 1))
    assert "is left out. This machine has no device “cuda”." in capsys.readouterr().err


def test_a_worker_whose_gpu_fails_is_left_out_and_its_slide_goes_to_another(
    threads, tmp_path, capsys
):
    started.clear()
    done = outcomes_of(threads, [f"{n}.gpu" for n in range(20)], tmp_path)
    assert {outcome.message for outcome in done.values()} == {"1 had 1"}
    assert capsys.readouterr().err.count("is left out. The GPU failed.") == 1


def test_ctrl_c_stops_the_slide_that_a_worker_is_on(threads, tmp_path):
    def interrupt(progress):
        if started.is_set():
            raise KeyboardInterrupt

    started.clear()
    stopped.clear()
    with pytest.raises(KeyboardInterrupt):
        list(run_on_cluster(jobs_for(["endless"]), tmp_path, threads.scheduler_address, interrupt))
    assert stopped.wait(PATIENCE)


@contextmanager
def running(*words, **options):
    """A command of Dask's own."""
    command = [sys.executable, "-m", "dask", *words, "--host=127.0.0.1", "--no-dashboard"]
    with subprocess.Popen([*command, "--dashboard-address=127.0.0.1:0"], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def scheduler(folder):
    file = folder / "scheduler.json"
    with (
        running("scheduler", "--port=0", f"--scheduler-file={file}") as process,
        Client(scheduler_file=file, set_as_default=False, timeout=PATIENCE) as client,
    ):
        yield process, client


def test_a_cluster_without_workers_is_waited_for_and_a_lost_one_is_not(tmp_path, capsys):
    with scheduler(tmp_path) as (process, client):
        address = client.scheduler.address
        client.close()

        def kill(progress):
            print(progress.message)
            if progress.stage:
                process.kill()

        patience = dask.config.set({"distributed.comm.timeouts.connect": "4s"})
        with patience, pytest.raises(TPMILError, match=r"was lost\. Run the command again"):
            list(run_on_cluster(jobs_for("a"), tmp_path, address, kill))
    assert capsys.readouterr().out.count("no workers. Waiting") == 1


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared") / "slides"
    for seed, name in enumerate("abcd"):
        pixels = draw((512, 512), blobs=[(0.5, 0.5, 0.45, PINK)], seed=seed)
        write_slide(folder / f"{name}.tiff", pixels)
    return folder


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two workers that are processes, with a working folder and a cache of their own."""
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "out").mkdir()
    with scheduler(elsewhere) as (_, client):
        command = "worker", client.scheduler.address, "--no-nanny", "--nthreads=3"
        options = {"cwd": elsewhere, "env": os.environ | {"TPMIL_HOME": str(elsewhere)}}
        with running(*command, **options), running(*command, **options):
            client.wait_for_workers(2, PATIENCE)
            yield client


def test_killing_one_of_two_workers_loses_no_slide_and_changes_no_result(
    tpmil, client, slides, tmp_path, monkeypatch
):
    def arm(fuse):
        """Count the encoders loaded, and kill the first worker to get to the end of slide b."""
        from tpmil.pipeline import extract
        from tpmil.pipeline.slide import encoding

        write, load, encoding.loads = extract.write_bag, encoding.Encoder, []

        def write_or_die(bag, path):
            if path.stem == "b" and not fuse.exists():
                fuse.touch()
                os.kill(os.getpid(), 9)
            write(bag, path)

        extract.write_bag = write_or_die
        encoding.Encoder = lambda *given, **named: encoding.loads.append(1) or load(*given, **named)

    client.run(arm, tmp_path / "fuse")
    monkeypatch.chdir(tmp_path)
    command = "extract", os.path.relpath(slides), "--out"
    cluster = "--scheduler", client.scheduler.address
    outcome = tpmil(*command, "many", *cluster)
    assert outcome.status == 0 and "so b.tiff will be tried again" in outcome.said
    loads = client.run(lambda: sys.modules["tpmil.pipeline.slide.encoding"].loads)
    assert list(loads.values()) == [[1]]
    assert tpmil(*command, "one").status == 0
    assert sorted(os.listdir("many")) == ["a.h5", "b.h5", "c.h5", "d.h5"]  # noqa: PTH208
    for path in Path("one").iterdir():
        one, many = read_bag(path), read_bag(Path("many", path.name))
        assert torch.equal(one.features, many.features)
        assert (one.grid.coords == many.grid.coords).all()
    assert tpmil(*command, "one", *cluster).said.count("finished earlier") == 4
    assert tpmil(*command, "many").said.count("finished earlier") == 4


def test_predictions_equal_those_of_one_process_and_the_device_is_the_workers(
    tpmil, client, slides, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("broken.svs").write_text("not a slide")
    command = "predict", slides / "a.tiff", "broken.svs", "--export=geojson", "--overlap=0.5"
    assert tpmil(*command, "--out=one").status == 1
    monkeypatch.setattr("torch.cuda.device_count", lambda: pytest.fail("chose a device"))
    command += "--out=many", "--scheduler", client.scheduler.address
    assert tpmil(*command).status == 1
    files = [path.relative_to("one") for path in Path("one").rglob("[!.]*.*")]
    assert len(files) == 6
    assert all(Path("many", file).is_file() for file in files)
    for file in (file for file in files if file.suffix == ".csv"):
        # The last digit of a sum depends on how many threads shared it.
        assert_frame_equal(read_table("one" / file), read_table("many" / file), rtol=1e-5)
    assert "finished earlier" in tpmil(*command).said


@pytest.mark.skipif(sys.platform != "linux", reason="Needs a path that differs between processes")
@pytest.mark.parametrize("unshared", ["a.tiff", "out"])
def test_files_that_workers_cannot_see_are_named(
    tpmil, client, slides, tmp_path, monkeypatch, unshared
):
    """The workers have an `out` there too, but it is another folder."""
    monkeypatch.chdir(tmp_path)
    Path("a.tiff").write_bytes((slides / "a.tiff").read_bytes())
    paths = {"a.tiff": "a.tiff", "out": "out", unshared: f"/proc/self/cwd/{unshared}"}
    cluster = "--scheduler", client.scheduler.address
    outcome = tpmil("extract", paths["a.tiff"], "--out", paths["out"], *cluster)
    assert outcome.status == 1
    assert any(f"cannot see /proc/self/cwd/{unshared}. " in line for line in outcome.complaints)


def test_an_address_without_a_scheduler_gets_one_line(tpmil, slides, tmp_path):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        for address in f"tcp://127.0.0.1:{silent.getsockname()[1]}", "", "pigeon://loft":
            outcome = tpmil("extract", slides, "--out", tmp_path, "--scheduler", address)
            (line,) = outcome.complaints
            assert outcome.status == 1
            assert line.startswith(f"No Dask scheduler can be reached at “{address}”")


def test_without_the_extra_the_command_says_how_to_get_it(tpmil, slides, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    outcome = tpmil("extract", slides, "--out", tmp_path, "--scheduler", "")
    assert outcome.status == 1 and "pip install distributed" in outcome.complaints[0]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Dask's setting is for glibc")
def test_a_worker_reuses_the_memory_that_it_has_freed(tmp_path):
    def most_new_pages():
        """The worst case as the thread's heap fills up, which is when it is about to overflow."""
        import resource

        ballast, counts = [], []
        for step in range(140):
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
            for _ in range(20):
                assert b"x" * (2**20 + step)  # Not a constant, which would be made once.
            counts.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)
            ballast.append(b"x" * (2**19 + step))
        return max(counts)

    with (
        patch.dict(os.environ),  # Dask leaves its workers' settings there.
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        wasteful = client.submit(most_new_pages, pure=False).result()
        outcomes_of(cluster, ["a"], tmp_path)
        assert client.submit(most_new_pages, pure=False).result() < wasteful / 5
