"""The real default encoder, built once for hundreds of tests, and a way to hold its work back."""

import math
import time
from copy import deepcopy
from functools import cache

from tpmil.features import encoder
from tpmil.features.backbone import build_backbone
from tpmil.features.catalogue import spec_of
from tpmil.features.download import on_disk
from tpmil.features.extraction import Extraction
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.files import data_dir
from tpmil.progress import ignore_progress

LIMIT_FILE = "limit"
_SPEC = spec_of(DEFAULT_RECIPE.encoder)


def reuse_default_network():
    """From now on, this process copies the network that it first built from the real weights."""
    encoder.build_backbone = _copied_or_built


def build_ahead():
    if path := _published_weights():
        _default_network(path)


def _copied_or_built(spec, path, input_size):
    if spec == _SPEC and path == _published_weights():
        return deepcopy(_default_network(path))
    return build_backbone(spec, path, input_size)


def _published_weights():
    return on_disk(_SPEC.repository, _SPEC.file)


@cache
def _default_network(path):
    """A ResNet is the same for every input size."""
    return build_backbone(_SPEC, path, DEFAULT_RECIPE.input_size)


def obey_limit():
    """From now on, an extraction waits at the number of patches that `LIMIT_FILE` holds, if any."""

    def run(extraction, progress=ignore_progress, *others, run=Extraction.run, **named):
        def report(step):
            progress(step)
            while step.done >= _limit():
                time.sleep(0.1)
                progress(step)  # This is where it learns that it has been cancelled.

        return run(extraction, report, *others, **named)

    Extraction.run = run


def _limit():
    try:
        return int((data_dir() / LIMIT_FILE).read_text())
    except FileNotFoundError:
        return math.inf
