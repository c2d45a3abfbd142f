"""The jobs that make a view of a cohort, and keep it in the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tpmil import versions
from tpmil.analysis.outcome import Outcome
from tpmil.analysis.patch_embedding import PatchEmbedding, PatchSample, embed_samples
from tpmil.analysis.prototype_summary import PrototypeSummary, summarise_prototypes
from tpmil.analysis.scoring import Analysis
from tpmil.analysis.umap_layout import DEFAULT_UMAP, UmapSettings
from tpmil.errors import TPMILError
from tpmil.files import at_once
from tpmil.jobs.job import attempt
from tpmil.memory import return_freed_memory
from tpmil.model.model import Model
from tpmil.phrases import counted, listed
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.task import SlideTask
from tpmil.pipeline.views.features import sample_note, stored_features
from tpmil.progress import Progress, ProgressCallback, ignore_progress, subtask
from tpmil.store import cache
from tpmil.store.keys import key_of
from tpmil.store.npz_files import read_record, write_record
from tpmil.store.results import load_analysis, load_sample
from tpmil.subsets import even_shares

_FEW_SLIDES, _FEW_PATCHES = 50, 25_000


def without_encoding(tasks: Sequence[SlideTask]) -> tuple[SlideTask, ...]:
    """Those that a view can show."""
    return tuple(compress(tasks, at_once(needs_no_encoding, tasks)))


def needs_no_encoding(task: SlideTask) -> bool:
    outcome = task.outcome()
    return bool(outcome.patches if outcome else task.record.features)


@dataclass(frozen=True)
class ViewJob[View]:
    """Each slide keeps its own result, but their patches meet in the feature space of one `model`.

    A view numbers slides as `tasks` does. Its `notes` name whatever it had to leave out.
    """

    kind: ClassVar[type[Any]]
    tasks: tuple[SlideTask, ...]
    model: Model

    @cached_property
    def key(self) -> str:
        return self._key(at_once(SlideTask.outcome, self.tasks))

    def result(self) -> View | None:
        return read_record(self.kind, _view_path(self.key))

    @property
    def is_quick(self) -> bool:
        """Whether making it takes less time than starting a worker would."""
        if len(self.tasks) > _FEW_SLIDES:
            return False
        outcomes = list(filter(None, at_once(SlideTask.outcome, self.tasks)))
        patches = sum(outcome.patches for outcome in outcomes)
        return len(outcomes) == len(self.tasks) and patches <= _FEW_PATCHES

    def result_now(self) -> View | None:
        """Made in this process if it is not stored and is quick."""
        if not self.result() and self.is_quick:
            self.run(ignore_progress)
            return_freed_memory()
        return self.result()

    def run(self, progress: ProgressCallback) -> None:
        reasons = {}
        for number, task in enumerate(self.tasks):
            if task.record.features and not task.outcome():
                step = subtask(progress, Progress("Scoring slides", number, len(self.tasks)))
                step(Progress())
                reasons[number] = attempt(AnalyseJob(task), step).message
        outcomes = at_once(SlideTask.outcome, self.tasks)
        scored = {n: outcome for n, outcome in enumerate(outcomes) if outcome and outcome.patches}
        left_out = [n for n in range(len(self.tasks)) if n not in scored]
        why = [reasons.get(n) or f"{self.tasks[n].record.name} has no result." for n in left_out]
        if not scored:
            raise TPMILError(why[0])
        view: Any = self._make(scored, progress)
        if left_out:
            names = listed(self.tasks[n].record.name for n in left_out)
            note = f"Left out {counted(len(left_out), 'slide')}: {names}. {why[0]}"
            view = replace(view, notes=(note, *view.notes))
        # Scoring has changed the key, and the page will look under the new one.
        write_record(view, _view_path(self._key(outcomes)))

    def _make(self, scored: dict[int, Outcome], progress: ProgressCallback) -> View:
        raise NotImplementedError

    def _key(self, outcomes: list[Outcome | None]) -> str:
        pairs = zip(self.tasks, outcomes, strict=True)
        slides = [
            (task.record.case_id, found.version if found else task.key) for task, found in pairs
        ]
        settings = [v for k, v in vars(self).items() if k not in ("tasks", "model", "key")]
        return key_of(self.kind.__name__, versions.VIEWS, self.model.key, slides, settings)

    def _analyses(
        self, scored: dict[int, Outcome], progress: ProgressCallback
    ) -> Iterator[tuple[int, Analysis]]:
        """One at a time, so that a cohort is never in memory at once."""
        for done, (number, outcome) in enumerate(scored.items()):
            progress(Progress("Reading results", done, len(scored)))
            if (analysis := load_analysis(outcome.key)) and load_sample(outcome.key) is not None:
                yield number, analysis


@dataclass(frozen=True)
class PrototypeSummaryJob(ViewJob[PrototypeSummary]):
    kind = PrototypeSummary

    def _make(self, scored: dict[int, Outcome], progress: ProgressCallback) -> PrototypeSummary:
        slides = ((n, each, self.tasks[n].model) for n, each in self._analyses(scored, progress))
        names = [self.tasks[n].record.name for n, each in scored.items() if each.status == "sample"]
        note = (
            f"For {counted(len(names), 'slide')}, the shares are those of a sample and not of the "
            f"whole slide: {listed(names, 3)}."
        )
        return replace(summarise_prototypes(slides, len(scored)), notes=(note,) * bool(names))


@dataclass(frozen=True)
class EmbeddingJob(ViewJob[PatchEmbedding]):
    """A UMAP of at most `limit` patches. Unless `refined`, it is of the encoder's own features.

    A `provisional` one is a PCA of the same patches, which can be shown meanwhile.
    """

    kind = PatchEmbedding
    limit: int = 20_000
    settings: UmapSettings = DEFAULT_UMAP
    refined: bool = True
    provisional: bool = False

    @property
    def is_quick(self) -> bool:
        return self.provisional and super().is_quick

    def _make(self, scored: dict[int, Outcome], progress: ProgressCallback) -> PatchEmbedding:
        sizes = [outcome.patches for outcome in scored.values()]
        shares = dict(zip(scored, even_shares(sizes, self.limit), strict=True))
        rng, samples, short = np.random.default_rng(self.settings.seed), [], []
        for number, analysis in self._analyses(scored, progress):
            task = self.tasks[number]
            patches, features = stored_features(task, analysis, shares[number])
            short += [task.record.name] * (len(patches) < shares[number])
            rows = np.sort(rng.permutation(len(patches))[: shares[number]])
            patches, patient = patches[rows], task.record.case_id or task.record.key
            values = (
                analysis.relative_attention[patches],
                analysis.distances[patches],
                analysis.relative_evidence[patches],
            )
            samples.append(PatchSample(number, patient, patches, features[rows], *values))
        progress(Progress("Laying out the patches"))
        embedding = embed_samples(
            samples, self.model, self.settings, self.refined, self.provisional
        )
        return replace(embedding, notes=sample_note(short))


def _view_path(key: str) -> Path:
    return cache.path_of("views", f"{key}.npz")
