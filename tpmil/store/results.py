"""A slide's result: its outcome, its analysis, and the sample of features that cohort views use."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tpmil.analysis.outcome import Outcome
from tpmil.analysis.scoring import Analysis
from tpmil.features.bag import Bag
from tpmil.files import write_json
from tpmil.store import cache
from tpmil.store.npz_files import (
    read_array,
    read_or_discard,
    read_record,
    write_array,
    write_record,
)
from tpmil.subsets import even_rows

SAMPLE = 512
"""Enough for a view of 20,000 patches from 40 slides or more, at a fortieth of the features."""


def sample_rows(patches: int) -> NDArray[np.intp]:
    """The patches whose features are kept with a result, at even steps through the slide."""
    return even_rows(patches, SAMPLE)


def save_result(analysis: Analysis, bag: Bag) -> None:
    write_array(bag.features[sample_rows(len(bag))].numpy(), _sample_path(analysis.key))
    write_record(analysis, _analysis_path(analysis.key))
    save_outcome(analysis.key, Outcome.of(analysis))


def save_outcome(key: str, outcome: Outcome) -> None:
    write_json(asdict(outcome), cache.path_of("results", f"{key}.json"), durable=False)


def load_outcome(key: str) -> Outcome | None:
    """None unless the whole result is there: the cache may be trimmed at any moment."""
    path = cache.path_of("results", f"{key}.json")
    outcome = read_or_discard(lambda: Outcome(**json.loads(path.read_bytes())), path)
    if outcome and outcome.patches:
        return outcome if _analysis_path(key).exists() and _sample_path(key).exists() else None
    return outcome


def load_analysis(key: str) -> Analysis | None:
    return read_record(Analysis, _analysis_path(key))


def load_sample(key: str) -> NDArray[np.float32] | None:
    """The features of the patches that `sample_rows` names."""
    return read_array(_sample_path(key))


def _analysis_path(key: str) -> Path:
    return cache.path_of("results", f"{key}.npz")


def _sample_path(key: str) -> Path:
    return cache.path_of("results", f"{key}.sample.npy")
