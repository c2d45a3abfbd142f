import subprocess
import sys
from unittest.mock import Mock

import pytest

from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.pipeline.slide.warm_up import WarmUpJob
from tpmil.progress import ignore_progress


@pytest.mark.parametrize(
    ("recipe", "is_here", "loads"),
    [(DEFAULT_RECIPE, True, True), (DEFAULT_RECIPE, False, False), (None, True, False)],
)
def test_only_an_encoder_that_is_on_this_machine_is_loaded_ahead(
    monkeypatch, recipe, is_here, loads
):
    monkeypatch.setattr("tpmil.pipeline.slide.warm_up.on_disk", lambda *_: is_here)
    monkeypatch.setattr("tpmil.pipeline.slide.warm_up.load_encoder", load := Mock())
    WarmUpJob(recipe, EncoderOptions()).run(ignore_progress)
    assert load.called == loads


def test_a_worker_starts_and_draws_the_demo_without_torch():
    code = "import sys, tpmil.jobs.worker, tpmil.ui.state.demo; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
