"""A first download that goes wrong, as a command and the app's queue meet it."""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from tests.browsing import PATIENCE_MS, wait_until
from tests.drawing import write_slide
from tests.features.hub import Hub, QueuedExtraction
from tpmil.cohort.records import make_records
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.jobs.queue import JobQueue
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.slides.slide import Corrections

PATIENCE = PATIENCE_MS / 1000
SENTENCE = r"The encoder lab/\w+ could not be downloaded: check the connection and try again, .*\."


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("transfer")
    write_slide(root / "a.tiff")
    return root


@pytest.fixture(scope="module")
def hub(root):
    """Processes that are started from now on download from this server, into an empty cache."""
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
            patch.delenv(name)
        patch.setenv("HF_ENDPOINT", hub.url)
        patch.setenv("HF_HOME", str(root / "hf"))
        patch.setenv("HF_HUB_ETAG_TIMEOUT", "1")
        patch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("TPMIL_HOME", str(root / "home"))
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield hub
        hub.mend()
        hub.shutdown()


@pytest.fixture(scope="module")
def queue(hub):
    with closing(JobQueue()) as queue:
        yield queue


def cached_weights(root, name):
    paths = root.glob(f"hf/hub/models--lab--{name}/snapshots/*/model.safetensors")
    return [path.read_bytes() for path in paths]


def job_for(root, name):
    (record,) = make_records([root / "a.tiff"])
    recipe = replace(DEFAULT_RECIPE, encoder=f"lab/{name}")
    (root / name).mkdir()
    return QueuedExtraction(record, root / name, recipe, EncoderOptions(), (), Corrections(), None)


def finish(queue, job):
    """The state in which the job ends, which is None if it succeeds."""
    queue.submit([job])
    wait_until(lambda: not len(queue))
    return queue.state(job.key)


@contextmanager
def extracting(root, name):
    command = [sys.executable, "-m", "tpmil", "extract", root / "a.tiff", "--out", root / name]
    command += ["--encoder", f"lab/{name}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("fault", ["error", "silence", "stall", "cut", "unmarked"])
def test_a_job_fails_in_one_sentence_and_succeeds_when_tried_again(hub, queue, root, fault):
    job = job_for(root, fault)
    hub.fail(fault)
    state = finish(queue, job)
    assert state.phase == "failed"
    assert re.fullmatch(SENTENCE, state.text)
    assert not cached_weights(root, fault)
    assert not list(root.glob(f"hf/hub/models--lab--{fault}/blobs/*.incomplete"))

    hub.mend()
    assert finish(queue, job) is None
    assert cached_weights(root, fault) == [hub.weights]
    assert (job.out / "a.h5").exists()


def test_a_cancel_frees_the_queue_while_a_download_hangs(hub, root, monkeypatch):
    for name in "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT":
        monkeypatch.setenv(name, "3600")  # Now only the cancel can end the wait.
    with closing(JobQueue()) as queue:
        for fault in "silence", "stall":
            job = job_for(root, f"cancelled_{fault}")
            hub.fail(fault)
            queue.submit([job])
            assert hub.hanging.wait(PATIENCE)
            wait_until(lambda key=job.key: queue.state(key).text == "Downloading the encoder")
            queue.cancel()

            hub.fault = None  # New requests succeed, while the cancelled one still hangs.
            assert finish(queue, job_for(root, f"after_{fault}")) is None
            assert not cached_weights(root, f"cancelled_{fault}")
            hub.mend()
            assert finish(queue, job) is None
            assert cached_weights(root, f"cancelled_{fault}") == [hub.weights]


def test_a_command_fails_in_one_sentence_stops_at_ctrl_c_and_succeeds_when_run_again(hub, root):
    for fault in "error", "silence", "cut":
        hub.fail(fault)
        with extracting(root, "command") as process:
            assert re.fullmatch(SENTENCE + "\n", process.communicate(timeout=PATIENCE)[1])
        assert process.returncode == 1
        hub.mend()

    hub.fail("stall")
    with extracting(root, "command") as process:
        assert hub.hanging.wait(PATIENCE)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 130
    assert not cached_weights(root, "command")

    hub.mend()
    with extracting(root, "command") as process:
        assert process.wait(PATIENCE) == 0
    assert cached_weights(root, "command") == [hub.weights]
    assert (root / "command" / "a.h5").exists()


def test_a_timeout_that_means_never_is_cut_to_one_that_a_socket_can_take():
    code = "from tpmil.features.transfer import constants; print(constants.HF_HUB_ETAG_TIMEOUT)"
    never = os.environ | {"HF_HUB_ETAG_TIMEOUT": str(10**9)}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=never)) == 24 * 3600
