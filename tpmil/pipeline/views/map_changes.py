"""What teaching did to the maps of other slides, from the samples that their results keep."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from tpmil.analysis.outcome import Outcome
from tpmil.model.model import Model
from tpmil.pipeline.views.jobs import ViewJob
from tpmil.progress import ProgressCallback
from tpmil.store.results import load_sample, sample_rows


@dataclass(frozen=True)
class Changes:
    """Sampled patch i is number `patches[i]` of slide `slides[i]`.

    It lay nearest to prototype `before[i]` of the earlier model, and lies nearest to `after[i]` of
    the new one, by a `margin`. It has `changed` if those two differ in name.
    """

    slides: NDArray[np.int64]
    patches: NDArray[np.int64]
    before: NDArray[np.int64]
    after: NDArray[np.int64]
    changed: NDArray[np.bool_]
    margin: NDArray[np.float32]
    notes: tuple[str, ...] = ()

    def by_slide(self) -> dict[int, float]:
        """The share of each slide that has changed, the largest first."""
        shares = {n: float(self.changed[self.slides == n].mean()) for n in self.slides.tolist()}
        return dict(sorted(shares.items(), key=lambda each: -each[1]))

    def moves(self) -> dict[tuple[int, int], float]:
        """The share of all patches that went from one prototype to another, the largest first."""
        pairs = np.column_stack([self.before, self.after])[self.changed]
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return {tuple(pairs[n].tolist()): float(counts[n] / len(self.changed)) for n in order}

    def clearest(self, chosen: NDArray[np.bool_], count: int) -> list[tuple[int, int]]:
        """Pairs of a slide and a patch among the `chosen`, one from each slide before a second."""
        rows = np.flatnonzero(chosen)
        rows = rows[np.argsort(-self.margin[rows], kind="stable")]
        turn = np.empty(len(rows))
        for slide in np.unique(self.slides[rows]):
            own = self.slides[rows] == slide
            turn[own] = np.arange(own.sum())
        rows = rows[np.argsort(turn, kind="stable")[:count]]
        return list(zip(self.slides[rows].tolist(), self.patches[rows].tolist(), strict=True))


@dataclass(frozen=True)
class ChangesJob(ViewJob[Changes]):
    """Both models score each sample anew, so the tasks may be under any model of their recipe.

    Without an `earlier` one, nothing has changed.
    """

    kind = Changes
    earlier: Model | None = None

    def _make(self, scored: dict[int, Outcome], progress: ProgressCallback) -> Changes:
        earlier, parts = self.earlier or self.model, []
        for number, analysis in self._analyses(scored, progress):
            features, rows = torch.as_tensor(load_sample(analysis.key)), sample_rows(len(analysis))
            (before, _), (after, margin) = (
                _nearest(each, features) for each in (earlier, self.model)
            )
            changed = np.array(earlier.prototypes)[before] != np.array(self.model.prototypes)[after]
            parts.append((np.full(len(rows), number), rows, before, after, changed, margin))
        return Changes(*map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[arg-type]


def _nearest(model: Model, features: torch.Tensor) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    two = model.network.distances(model.network.project(features)).topk(2, largest=False)
    return two.indices[:, 0].numpy(), (two.values[:, 1] - two.values[:, 0]).numpy()
