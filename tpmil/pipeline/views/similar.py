"""Finding the patches that are most like a given one, across a cohort."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tpmil.analysis.outcome import Outcome
from tpmil.analysis.search import Matches, Vectors, closest, searchable
from tpmil.errors import TPMILError
from tpmil.features.extraction import Extraction
from tpmil.pipeline.slide.encoding import load_encoder
from tpmil.pipeline.views.features import sample_note, stored_features
from tpmil.pipeline.views.jobs import ViewJob
from tpmil.progress import Progress, ProgressCallback
from tpmil.store import cache
from tpmil.store.keys import key_of
from tpmil.store.npz_files import read_array, write_array
from tpmil.store.results import load_analysis, load_sample, sample_rows

MATCHES = 10


@dataclass(frozen=True)
class SimilarPatchesJob(ViewJob[Matches]):
    """The closest to a `patch` of slide number `slide`, within that slide and among the others."""

    kind = Matches
    slide: int
    patch: int

    @property
    def is_quick(self) -> bool:
        """Whether every slide is indexed, and the patch itself is in its slide's index."""
        outcomes = [task.outcome() for task in self.tasks]
        if not all(outcome and self._index_path(outcome).exists() for outcome in outcomes):
            return False
        own = outcomes[self.slide]
        return bool(own and len(self._index(self.slide, own)) == own.patches)

    def _make(self, scored: dict[int, Outcome], progress: ProgressCallback) -> Matches:
        if self.slide not in scored:
            raise TPMILError(f"{self.tasks[self.slide].record.name} must be analysed first.")
        numbers, sampled = np.array(list(scored)), {}

        def indexes() -> Iterator[Vectors]:
            for done, (number, outcome) in enumerate(scored.items()):
                progress(Progress("Searching slides", done, len(scored)))
                index = self._index(number, outcome)
                if len(index) < outcome.patches:
                    sampled[number] = sample_rows(outcome.patches)
                yield index

        found = closest(self._query(scored[self.slide], progress), indexes(), MATCHES + 1)
        found["slide"] = numbers[found.slide]
        pairs = zip(found.slide, found.patch, strict=True)
        found["patch"] = [sampled[n][row] if n in sampled else row for n, row in pairs]
        found = found[(found.slide != self.slide) | (found.patch != self.patch)]
        best = found.groupby(found.slide == self.slide).head(MATCHES)
        names = [self.tasks[number].record.name for number in sampled]
        return Matches(best.slide.to_numpy(), best.patch.to_numpy(), sample_note(names))

    def _query(self, outcome: Outcome, progress: ProgressCallback) -> Vectors:
        index, task = self._index(self.slide, outcome), self.tasks[self.slide]
        if len(index) == outcome.patches:
            return index[self.patch]
        # The slide's features are gone, and this one patch takes a moment to encode.
        analysis = load_analysis(outcome.key)
        with task.open() as slide:
            if not (slide and analysis and analysis.grid):
                raise TPMILError(f"The features of {task.record.name} can no longer be read.")
            encoder = load_encoder(task.model.recipe, task.options, progress)
            bag = Extraction(slide, encoder, grid=analysis.grid[self.patch : self.patch + 1]).run()
        return searchable(bag.features, self.model)[0]

    def _index(self, number: int, outcome: Outcome) -> Vectors:
        """A slide's patches in the model's space, mapped from disk: all, or else its sample."""
        path = self._index_path(outcome)
        if (index := read_array(path)) is not None:
            cache.note_use(path)
            return index
        analysis = load_analysis(outcome.key)
        if analysis is None or load_sample(outcome.key) is None:
            return np.empty((0, 0), np.float16)
        _, features = stored_features(self.tasks[number], analysis, outcome.patches)
        write_array(index := searchable(features, self.model), path)
        return index

    def _index_path(self, outcome: Outcome) -> Path:
        return cache.path_of("indexes", f"{key_of(outcome.version, self.model.key)}.npy")
