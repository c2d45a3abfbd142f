"""A few seconds of a request's work, timed on this machine for the Train page's estimate."""

import math
import statistics
import tempfile
import time
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from tpmil.cohort.cohort import gather_cohort
from tpmil.cohort.members import FeatureReader
from tpmil.cohort.records import SlideRecord
from tpmil.cohort.sheets import Sheet
from tpmil.errors import DeviceError, TPMILError, explain
from tpmil.features.devices import choose_device, core_count
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import Extraction
from tpmil.features.files import read_bag
from tpmil.features.foreign import likely_input_size
from tpmil.features.patches import most_patches, patches_of
from tpmil.features.recipe import DEFAULT_RECIPE, Recipe
from tpmil.pipeline.slide.encoding import EncoderOptions, load_encoder
from tpmil.pipeline.slide.task import corrections_of, feature_folders
from tpmil.pipeline.training.request import CPU_SAMPLE
from tpmil.progress import Progress, ProgressCallback
from tpmil.slides.grid import PatchGrid
from tpmil.slides.slide import Corrections, Slide, open_slide
from tpmil.store import cache
from tpmil.store.features import FeatureStore
from tpmil.store.keys import file_stamp, is_new, key_of
from tpmil.store.npz_files import read_record, write_record
from tpmil.subsets import every_nth
from tpmil.training.loop import TrainingConfig, fit
from tpmil.training.methods import METHODS, Method
from tpmil.training.parallel import one_thread

_TRIED_SLIDES = 6
_ENCODING_SECONDS = 2
_STEPS = 40


@dataclass(frozen=True)
class Measurements:
    """For each of `names`: roughly its `patches`, how many are `stored`, and any `problem`.

    The times are in seconds: to find a slide's tissue, to encode a patch, for a training step on a
    bag of `step_patches`, and to read and to score a patch's features. `recipe` is JSON.
    """

    names: tuple[str, ...]
    patches: tuple[int, ...]
    stored: tuple[int, ...]
    problems: tuple[str, ...]
    recipe: str
    width: int = 0
    slide_seconds: float = 0
    patch_seconds: float = 0
    step_seconds: float = 0
    step_patches: int = 1
    score_seconds: float = 0

    @property
    def unusable(self) -> dict[str, str]:
        return {name: why for name, why in zip(self.names, self.problems, strict=True) if why}


@dataclass(frozen=True)
class MeasureJob:
    """Opens every slide, and tries the rest of the work on a few.

    The `records` have either slides or ready-made features. Stored features are also looked for
    below `stores`. Measurements of another `occasion` are not used.
    """

    records: tuple[SlideRecord, ...]
    encoder: str
    method: str
    options: EncoderOptions
    stores: Path
    occasion: str

    @cached_property
    def key(self) -> str:
        stamps = [file_stamp(record.source) for record in self.records]
        return key_of(self, stamps, self._corrections)

    def result(self) -> Measurements | None:
        return read_record(Measurements, self._path)

    def run(self, progress: ProgressCallback) -> None:
        given = all(record.features for record in self.records)
        found = self._of_features(progress) if given else self._of_slides(progress)
        if found.width:
            progress(Progress("Timing the training"))
            found = _with_training_times(found, METHODS[self.method], self.options.device)
        write_record(found, self._path)

    @property
    def _path(self) -> Path:
        return cache.path_of("views", f"{self.key}.npz")

    @cached_property
    def _corrections(self) -> dict[Path, Corrections]:
        return corrections_of(self.records, keep_ink=False)

    def _of_features(self, progress: ProgressCallback) -> Measurements:
        """The files that are not read are taken to have as many patches for their size."""
        paths = [record.features for record in self.records if record.features]
        patches = size = 0
        for path in _spread(paths):
            progress(Progress("Reading features"))
            bag = read_bag(path)
            patches, size = patches + len(bag), size + path.stat().st_size
        counts = tuple(math.ceil(path.stat().st_size * patches / size) for path in paths)
        side = bag.recipe.input_size or likely_input_size(bag.recipe) or None
        recipe, names = replace(bag.recipe, input_size=side), tuple(path.stem for path in paths)
        width = bag.features.shape[1]
        return Measurements(names, counts, counts, ("",) * len(paths), recipe.to_json(), width)

    def _of_slides(self, progress: ProgressCallback) -> Measurements:
        encoder = load_encoder(
            replace(DEFAULT_RECIPE, encoder=self.encoder), self.options, progress
        )
        folders, sizes, problems = feature_folders(self.stores), {}, {}
        for number, record in enumerate(self.records):
            progress(Progress("Looking at the slides", number, len(self.records)))
            try:
                with self._open(record) as slide:
                    sizes[record] = _size_of(slide, encoder.recipe, self.options, folders)
            except Exception as error:  # As in `attempt`: it costs no other slide.
                problems[record] = explain(error)
        shares, seconds, pace = [], [], (0, 0.0)
        for record in _spread(list(sizes)):
            progress(Progress("Timing the encoder"))
            start = time.perf_counter()
            try:
                with self._open(record) as slide:
                    grid = patches_of(slide, encoder.recipe).grid
                    seconds.append(time.perf_counter() - start)
                    shares.append(len(grid) / sizes[record].cells)
                    sizes[record] = replace(sizes[record], patches=len(grid))
                    pace = pace if pace[0] else _time_encoder(slide, encoder, grid)
            except DeviceError:
                raise
            except Exception as error:
                problems[record] = explain(error)
        if not pace[0]:
            first = next(iter(problems.values()))
            raise TPMILError(f"None of the slides that were tried can be encoded. {first}")
        each, share = [sizes.get(record, _Size(0)) for record in self.records], np.mean(shares)
        return Measurements(
            tuple(record.slide_id for record in self.records),
            tuple(size.patches or math.ceil(share * size.cells) for size in each),
            tuple(size.stored for size in each),
            tuple(problems.get(record, "") for record in self.records),
            encoder.recipe.to_json(),
            width=pace[0],
            slide_seconds=statistics.median(seconds),
            patch_seconds=pace[1],
        )

    def _open(self, record: SlideRecord) -> Slide:
        return open_slide(record.source, **vars(self._corrections[record.source]))


def occasion(stores: Path) -> str:
    """It changes with the day, and whenever features are stored or deleted."""
    folders = cache.path_of("features", ""), *feature_folders(stores)
    return key_of(date.today(), [file_stamp(folder) for folder in folders])


@dataclass(frozen=True)
class _Size:
    """`cells` would be the slide's patches if it were all tissue. `patches` is 0 until known."""

    cells: float
    patches: int = 0
    stored: int = 0


def _size_of(
    slide: Slide, recipe: Recipe, options: EncoderOptions, folders: tuple[Path, ...]
) -> _Size:
    cells = most_patches(slide, recipe)
    # Looking for features reads a megabyte of a slide that is new, and is unlikely to have any.
    if is_new(slide.path) and not any((folder / f"{slide.id}.h5").exists() for folder in folders):
        return _Size(cells)
    headers = list(FeatureStore(slide, recipe, options.precision, folders).headers())
    known = (each.sampled_from or len(each) for each in headers if each.tissue_version)
    return _Size(cells, max(known, default=0), max(map(len, headers), default=0))


def _time_encoder(slide: Slide, encoder: Encoder, grid: PatchGrid) -> tuple[int, float]:
    """The width of a patch's features, and the seconds that it takes to read and encode one."""

    def encode(count: int) -> tuple[int, float]:
        start = time.perf_counter()
        bag = Extraction(slide, encoder, grid=grid).run(sample=count)
        return bag.features.shape[1], (time.perf_counter() - start) / len(bag)

    # The first pass warms the encoder up, and says how many batches the second has time for.
    batches = encoder.batch_size * core_count()
    return encode(batches * math.ceil(_ENCODING_SECONDS / (batches * encode(batches)[1])))


def _with_training_times(found: Measurements, method: Method, device: str) -> Measurements:
    """Train for a few steps on made-up features of the same width."""
    size = min(CPU_SAMPLE, math.ceil(np.mean([count for count in found.patches if count])))
    rows = pd.DataFrame({name: list("ab") for name in ("slide_id", "case_id", "label")})
    # The mean baseline has no steps. The default's are an upper bound on its work for each slide.
    timed = METHODS["tpmil"] if method.name == "mean" else method
    short = replace(timed, epochs=1, least_steps=_STEPS)
    marks: list[tuple[float, float]] = []
    with tempfile.TemporaryDirectory() as folder, one_thread():
        for name in rows.slide_id:
            torch.save(torch.rand(size, found.width), Path(folder, f"{name}.pt"))
        cohort = gather_cohort(Path(folder), Sheet(rows, {}))
        config = TrainingConfig(cohort, cohort.members, (), short, (0,), str(choose_device(device)))
        network = fit(
            config,
            FeatureReader(),
            progress=lambda step: marks.append((time.perf_counter(), step.fraction)),
        ).network
        start = time.perf_counter()
        with torch.inference_mode():
            network(read_bag(cohort.members[0].path).features)
        scoring = (time.perf_counter() - start) / size
    # The first steps are slower than all that follow.
    (begun, done), (ended, _) = marks[len(marks) // 4], marks[-1]
    step = (ended - begun) / max(1, (1 - done) * _STEPS)
    return replace(found, step_seconds=step, step_patches=size, score_seconds=scoring)


def _spread[T](items: list[T]) -> list[T]:
    return items[every_nth(len(items), _TRIED_SLIDES)]
