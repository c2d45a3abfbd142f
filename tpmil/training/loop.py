"""The one training loop."""

import copy
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tpmil.cohort.cohort import Cohort
from tpmil.cohort.members import FeatureReader, LabelledSlide, moments
from tpmil.errors import TPMILError
from tpmil.evaluation.metrics import point_metrics
from tpmil.files import write_file
from tpmil.model.checkpoint import network_from
from tpmil.model.network import Network
from tpmil.progress import Progress, ProgressCallback, ignore_progress
from tpmil.training.adam import Adam
from tpmil.training.marks import MarkedPatches
from tpmil.training.methods import Method
from tpmil.training.objective import Objective
from tpmil.training.published import PublishedObjective
from tpmil.training.sampling import PatchSampler, draw_evenly, step_size
from tpmil.training.tied import TiedObjective

_SIGHTINGS = 12  # A map has settled once it has seen each patch this many times.
_GAIN = 0.002  # A smaller fall in the validation loss is not worth more epochs.


@dataclass(frozen=True)
class TrainingConfig:
    """One network's training. Without `val`, the last epoch is kept instead of the best."""

    cohort: Cohort
    train: tuple[LabelledSlide, ...]
    val: tuple[LabelledSlide, ...]
    method: Method
    seed: tuple[int, ...]
    device: str = "cpu"


@dataclass(frozen=True)
class Epoch:
    """A point on the learning curves. Epochs count from 1.

    The verdict is learnt long before the map, so an epoch is `settled` only after enough steps.
    """

    epoch: int
    train_loss: float
    val_loss: float | None = None
    val_auc: float | None = None
    val_accuracy: float | None = None
    settled: bool = True


EpochCallback = Callable[[Sequence[Epoch]], None]


@dataclass(frozen=True)
class Fit:
    network: Network
    history: tuple[Epoch, ...]


def best_epoch(history: Sequence[Epoch]) -> int:
    """The settled epoch with the lowest validation loss. Without either, the last epoch."""
    settled = [point for point in history if point.settled] or history[-1:]
    return min(settled, key=lambda point: (point.val_loss or 0, -point.epoch)).epoch


def has_stalled(history: Sequence[Epoch], patience: int) -> bool:
    """Whether the last `patience` epochs gained next to nothing on the settled ones before them."""
    losses = [point.val_loss for point in history if point.settled and point.val_loss is not None]
    return 0 < patience < len(losses) and min(losses[-patience:]) > min(losses[:-patience]) - _GAIN


def fit(
    config: TrainingConfig,
    read: FeatureReader,
    state: Path | None = None,
    progress: ProgressCallback = ignore_progress,
    on_epoch: EpochCallback | None = None,
) -> Fit:
    """Train a network. It is saved to `state` after every epoch, and goes on from there."""
    trainer, method = _Trainer(config, read), config.method
    if state and state.exists():
        trainer.load(state)
    while len(trainer.history) < method.epochs and not has_stalled(
        trainer.history, method.patience
    ):
        trainer.run_epoch(progress)
        if state:
            trainer.save(state)
        if on_epoch:
            on_epoch(trainer.history)
    return Fit(network_from(trainer.best), tuple(trainer.history))


class _Trainer:
    def __init__(self, config: TrainingConfig, read: FeatureReader) -> None:
        self.config, method = config, config.method
        self.sampler = PatchSampler(method, read, config.device)
        self.history: list[Epoch] = []
        self.best: dict[str, Tensor] = {}
        rng, self.marked = self._seed(0), None
        # Of the training slides alone, so that no held-out patient's marks are ever seen.
        if method.learns_marks and any(member.marks for member in config.train):
            self.marked = MarkedPatches(config.train, read, rng, config.device)
        self.objective = _untrained(config)
        # The weights that are validated and kept: those being trained, or their moving average.
        self.kept = copy.deepcopy(self.objective) if method.average_weights else self.objective
        self.weights = [weight.detach() for weight in self.objective.parameters()]
        self.averages = [weight.detach() for weight in self.kept.parameters()]
        prototypes = self.objective.network.prototypes
        others: list[Tensor] = [w for w in self.objective.parameters() if w is not prototypes]
        own_rate = [([prototypes], method.prototype_rate)] if len(prototypes) else []
        self.optimiser = Adam([(others, method.learning_rate), *own_rate])

    def run_epoch(self, progress: ProgressCallback) -> None:
        done, method = len(self.history), self.config.method
        steps, rng = max(len(self.config.train), method.least_steps), self._seed(done + 1)
        self.objective.train()
        losses = []
        for step, member in enumerate(draw_evenly(self.config.train, steps, rng), done * steps):
            losses.append(self._step(member, step, rng))
            progress(Progress("Training", step + 1, steps * method.epochs))
        loss = float(torch.stack(losses).mean())
        if not math.isfinite(loss):
            raise TPMILError(
                "Training failed because its loss overflowed. A feature file may be damaged: check "
                "them for extremely large values."
            )
        settling_steps = method.settling_steps / max(1, _scarcity(self.config))
        point = Epoch(done + 1, loss, settled=(done + 1) * steps >= settling_steps)
        self.history.append(self._validated(point, rng) if self.config.val else point)
        if best_epoch(self.history) == done + 1:
            weights = self.kept.weights()
            self.best = {name: weight.to("cpu", copy=True) for name, weight in weights.items()}

    def _step(self, member: LabelledSlide, step: int, rng: np.random.Generator) -> Tensor:
        self.objective.steps_taken = step
        loss = self.objective(self.sampler.for_training(member, rng), self._label(member))
        self.sampler.remember(member, loss.suspects)
        value = loss.value
        if self.marked and isinstance(self.objective, TiedObjective):
            value = value + self.objective.marked_loss(*self.marked.draw(rng))
        value.backward()
        self.optimiser.step()
        if self.config.method.average_weights:
            # The average reaches back over about a tenth of the steps so far.
            for average, weight in zip(self.averages, self.weights, strict=True):
                average.lerp_(weight, 9 / (step + 9))
        return value.detach()

    @torch.inference_mode()
    def _validated(self, point: Epoch, rng: np.random.Generator) -> Epoch:
        self.kept.eval()
        labels, losses = [self._label(member) for member in self.config.val], []
        for member, label in zip(self.config.val, labels, strict=True):
            losses.append(self.kept(self.sampler.for_validation(member, rng), label))
            self.sampler.remember(member, losses[-1].suspects)
        probabilities = torch.stack([loss.logits for loss in losses]).cpu().softmax(1)
        auc, accuracy = point_metrics(np.array(labels), probabilities.numpy())
        mean = float(torch.stack([loss.value for loss in losses]).cpu().mean())
        return replace(point, val_loss=mean, val_auc=auc, val_accuracy=accuracy)

    def _label(self, member: LabelledSlide) -> int:
        return self.config.cohort.classes.index(member.label)

    def _seed(self, epoch: int) -> np.random.Generator:
        """Seed each epoch afresh, so that a resumed run draws what an unbroken one would."""
        rng = np.random.default_rng([*self.config.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        return rng

    def save(self, path: Path) -> None:
        state = {
            "learner": self.objective.state_dict(),
            "kept": self.kept.state_dict(),
            "optimiser": self.optimiser.state,
            "best": self.best,
            "memories": {name: rows.tolist() for name, rows in self.sampler.memories.items()},
            "history": [asdict(point) for point in self.history],
        }
        # Through a buffer, because torch reports a full disk as a RuntimeError that names nothing.
        torch.save(state, buffer := io.BytesIO())
        write_file(buffer.getbuffer(), path)

    def load(self, path: Path) -> None:
        state = torch.load(path, "cpu", weights_only=True)
        self.objective.load_state_dict(state["learner"])
        self.kept.load_state_dict(state["kept"])
        self.optimiser.load(state["optimiser"])
        self.best = state["best"]
        self.sampler.memories = {
            k: np.array(rows, np.int64) for k, rows in state["memories"].items()
        }
        self.history = [Epoch(**point) for point in state["history"]]


def _scarcity(config: TrainingConfig) -> float:
    """Above 1 if the cohort has so few patches that it is seen twelve times before it settles.

    It would be learnt by heart: normal tissue would pass for tumour, being found under one label.
    Normal slides prevent that.
    """
    method = config.method
    if not method.step_patches or config.cohort.normal_class:
        return 0
    to_see_all = sum(member.patches / step_size(member, method) for member in config.train)
    return method.settling_steps / (_SIGHTINGS * to_see_all)


def _untrained(config: TrainingConfig) -> Objective:
    classes, normal_class = config.cohort.classes, config.cohort.normal_class
    normal = None if normal_class is None else classes.index(normal_class)
    kind = TiedObjective if config.method.name == "tpmil" else PublishedObjective
    objective = kind(config.method, len(config.train[0].mean), len(classes), normal)
    network = objective.network
    if config.method.standardise:
        network.mean, network.std = moments(config.train)
    if isinstance(objective, TiedObjective):
        spread = torch.from_numpy(np.std([member.mean for member in config.train], 0))
        objective.slide_spread = (spread / network.std).to(config.device)
        objective.scarcity = min(1, _scarcity(config))
    return objective.to(config.device)
