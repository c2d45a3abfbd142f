"""One slide under one model, with all that decides its result."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tpmil import versions
from tpmil.analysis.outcome import Outcome
from tpmil.analysis.scoring import Analysis
from tpmil.annotations.annotation import Annotation, identity_of
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.features.download import files_of
from tpmil.features.precision import ACCEPTED_PRECISIONS
from tpmil.files import at_once
from tpmil.model.model import Model
from tpmil.model.run import Run, Scorer
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.slides.slide import Corrections, Slide, open_slide
from tpmil.store.annotations import saved_annotations
from tpmil.store.corrections import saved_corrections
from tpmil.store.features import sample_in
from tpmil.store.keys import file_stamp, fingerprint, is_new, key_of
from tpmil.store.results import load_analysis, load_outcome
from tpmil.store.settings import Settings

FEATURE_FOLDERS = "feature_folders"
"""The setting that lists where `extract` has written."""


@dataclass(frozen=True, eq=False)
class SlideTask:
    """It carries its model, so a worker uses the one that was chosen even if its file changes.

    `fallback_mpp` stands in for a missing scale. `folders` may hold the slide's features.
    `refusal` says why it cannot be analysed, if that is known beforehand. `regions` are its Ignore
    and Include regions: the others change no result.
    """

    record: SlideRecord
    scorer: Scorer
    model_path: Path
    corrections: Corrections = field(default_factory=Corrections)
    fallback_mpp: float | None = None
    options: EncoderOptions = field(default_factory=EncoderOptions)
    folders: tuple[Path, ...] = ()
    refusal: str = ""
    regions: tuple[Annotation, ...] = ()

    @property
    def model(self) -> Model:
        return self.scorer.model

    @property
    def files(self) -> list[Path]:
        weights = None if self.record.features else self.options.weights
        inputs = [path for path in (self.record.slide, self.record.features) if path]
        return inputs + (files_of(weights) if weights else [])

    @cached_property
    def key(self) -> str:
        """Names the request in queues and addresses, without reading any file."""
        stamps = [(str(path), file_stamp(path)) for path in self.files]
        return key_of(stamps, self._settings, self.options.precision)

    def identity(self) -> str:
        """All that decides the result, apart from the precision that the features turn out in."""
        stages = () if self.record.features else (versions.TISSUE, versions.ENCODING)
        content = list(map(fingerprint, self.files))
        return key_of(self.record.slide_id, content, self._settings, stages, versions.SCORING)

    def outcome(self) -> Outcome | None:
        """The stored outcome that is most complete, in the best precision that serves."""
        if self.refusal or any(map(is_new, self.files)):
            return None
        with suppress(OSError):  # The slide has gone, or cannot be read.
            identity = self.identity()
            precisions = () if self.record.features else ACCEPTED_PRECISIONS[self.options.precision]
            keys = (key_of(identity, precision) for precision in (*precisions, ""))
            found = filter(None, map(load_outcome, keys))
            return min(found, key=lambda each: (not each.patches, each.lost), default=None)
        return None

    def analysis(self) -> Analysis | None:
        outcome = self.outcome()
        return load_analysis(outcome.key) if outcome and outcome.patches else None

    def open(self) -> AbstractContextManager[Slide | None]:
        """Gives None for a slide that is known only by its features."""
        if self.record.slide is None:
            return nullcontext()
        return open_slide(
            self.record.slide, **vars(self.corrections), fallback_mpp=self.fallback_mpp
        )

    @property
    def _settings(self) -> tuple[object, ...]:
        """The patient counts only through the model that they select."""
        scorer = self.scorer
        return (
            self.corrections,
            self.fallback_mpp,
            scorer.model.key,
            scorer.fold,
            scorer.saw_patient,
            *identity_of(self.regions),
        )


def plan_tasks(
    run: Run,
    records: Sequence[SlideRecord],
    options: EncoderOptions | None = None,
    fallback_mpp: float | None = None,
    keep_ink: bool = False,
    annotations: Mapping[Path, Sequence[Annotation]] | None = None,
) -> list[SlideTask]:
    """Give each slide its fair model, its corrections, and the places where features may lie.

    `annotations` are by each record's source. By default they are those drawn in the app.
    """
    if annotations is None:
        annotations = saved_annotations((each.source for each in records), changing_results=True)
    corrections = corrections_of(records, keep_ink)
    options, folders, tasks = options or EncoderOptions(), feature_folders(run.features), []
    for record in records:
        try:
            scorer = run.scorer_for(record.slide_id, record.case_id)
            refusal = "The tissue patterns must be found first." * run.model.is_pending
        except TPMILError as error:
            scorer, refusal = Scorer(run.model, saw_patient=True), str(error)
        own = corrections[record.source]
        regions = tuple(each for each in annotations.get(record.source, ()) if each.changes_result)
        task = SlideTask(
            record, scorer, run.path, own, fallback_mpp, options, folders, refusal, regions
        )
        tasks.append(task)
    has_both = any(record.slide and record.features for record in records)
    return at_once(_completing_sample, tasks) if has_both else tasks


def _completing_sample(task: SlideTask) -> SlideTask:
    """Given with its slide, a sample is only where the slide's encoding starts from."""
    file, recipe = task.record.features, task.model.recipe
    if not (task.record.slide and file) or recipe.gaps or task.model.is_pending:
        return task  # Patterns are found in the samples themselves, and take their recipe.
    if not (sample := sample_in(file)) or sample.recipe.conflicts(recipe):
        return task
    record = replace(task.record, features=None)
    return replace(task, record=record, folders=(file.parent, *task.folders))


def corrections_of(records: Sequence[SlideRecord], keep_ink: bool) -> dict[Path, Corrections]:
    """Those saved in the app. With `keep_ink`, every slide keeps it."""
    saved = saved_corrections(record.slide for record in records if record.slide)
    found = {record.source: saved.get(record.source, Corrections()) for record in records}
    return {
        path: replace(each, keep_ink=True) if keep_ink else each for path, each in found.items()
    }


def feature_folders(first: Path | None) -> tuple[Path, ...]:
    folders = first, *map(Path, Settings().get(FEATURE_FOLDERS, []))
    return tuple(dict.fromkeys(filter(None, folders)))
