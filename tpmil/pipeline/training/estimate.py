"""The time and disk that a request will take, worked out from its measurements."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from tpmil.cohort.members import LARGE_BAG
from tpmil.features.devices import core_count
from tpmil.pipeline.training.job import feature_file
from tpmil.pipeline.training.measure import Measurements
from tpmil.pipeline.training.preview import Preview
from tpmil.pipeline.training.request import TrainRequest
from tpmil.store.keys import file_stamp
from tpmil.training.methods import Method

_STARTING_SECONDS = 20  # Processes import torch, and the scores and the report are made.
_CHECKPOINT_BYTES = 40 * 10**6  # For each model, with the state that it resumes from.


@dataclass(frozen=True)
class Estimate:
    """`training_seconds` assumes that no fold stops early. `bytes` is the most in use at once."""

    new_patches: int
    stored_patches: int
    encoding_seconds: float
    training_seconds: float
    bytes: int
    free_bytes: int

    @property
    def seconds(self) -> float:
        return self.encoding_seconds + self.training_seconds

    @property
    def missing_bytes(self) -> int:
        return max(0, self.bytes - self.free_bytes)


def estimate(request: TrainRequest, preview: Preview, measured: Measurements) -> Estimate:
    table = pd.DataFrame({"patches": measured.patches, "stored": measured.stored}, measured.names)
    table = table.loc[preview.roster.rows.slide_id]
    patches = table.patches.clip(upper=request.sample)
    new, row_bytes = (patches - table.stored).clip(lower=0), 4 * measured.width
    written = (stamp[0] for s in request.slides for stamp in file_stamp(feature_file(request, s)))
    features = max(0, row_bytes * patches.sum() - sum(written)) if request.slides else 0
    copies = row_bytes // 2 * patches[patches > LARGE_BAG].sum()
    disk = next(path for path in (request.out, *request.out.parents) if path.exists())
    return Estimate(
        int(new.sum()),
        int((patches - new).sum()),
        float(new.sum() * measured.patch_seconds + (new > 0).sum() * measured.slide_seconds),
        _training_seconds(request.options.settings, preview, patches, measured),
        int(features + copies + _CHECKPOINT_BYTES * (len(preview.design.splits) + 1)),
        shutil.disk_usage(disk).free,
    )


def _training_seconds(
    method: Method, preview: Preview, patches: pd.Series, measured: Measurements
) -> float:
    step, checked = measured.step_seconds, patches.clip(upper=LARGE_BAG)
    if not method.step_patches and method.name != "mean":  # It steps through whole slides.
        step, checked = step * patches.mean() / measured.step_patches, patches

    def model(train: Sequence[str], val: Sequence[str] = (), test: Sequence[str] = ()) -> float:
        # Each slide is also scored once, for the reference patches or for its test.
        scored = (
            method.epochs * checked[list(val)].sum() + checked.sum() + patches[list(test)].sum()
        )
        steps = method.epochs * max(len(train), method.least_steps)
        return steps * step + scored * measured.score_seconds

    folds = [model(split.train, split.val, split.test) for split in preview.design.splits]
    side_by_side = max(*folds, sum(folds) / core_count())
    reading = patches.sum() * measured.score_seconds
    return float(_STARTING_SECONDS + reading + side_by_side + model(list(patches.index)))
