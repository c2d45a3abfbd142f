"""What UMAP and numba cannot take."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
import torch

from tpmil.analysis.umap_layout import UmapSettings, umap_points
from tpmil.errors import TPMILError


def test_two_threads_never_run_umap_at_once(monkeypatch):
    meeting, met = threading.Barrier(2), []

    def fit_transform(points):
        with suppress(threading.BrokenBarrierError):
            met.append(meeting.wait(0.5))
        return points[:, :2]

    umap = SimpleNamespace(UMAP=lambda *_, **__: SimpleNamespace(fit_transform=fit_transform))
    monkeypatch.setitem(sys.modules, "umap", umap)
    with ThreadPoolExecutor(2) as pool:
        pictures = list(pool.map(umap_points, torch.randn(2, 40, 8)))
    assert [picture.shape for picture in pictures] == [(40, 2)] * 2
    assert meeting.broken
    assert not met


def test_a_seed_too_large_for_numpy_is_refused_in_words():
    with pytest.raises(TPMILError, match="a seed from 0 to"):
        UmapSettings(seed=2**32)
