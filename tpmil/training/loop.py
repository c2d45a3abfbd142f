"""The one training loop."""

import copy
import io
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tpmil.cohort.cohort import Cohort
from tpmil.cohort.members import FeatureReader, LabelledSlide, moments
from tpmil.errors import TPMILError
from tpmil.evaluation.metrics import point_metrics
from tpmil.files import replacing
from tpmil.model.checkpoint import network_from
from tpmil.model.network import Network
from tpmil.progress import Progress, ProgressCallback, ignore_progress
from tpmil.training.adam import Adam
from tpmil.training.methods import LEARNING_RATE, SETTLING_STEPS, Method
from tpmil.training.objective import Objective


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
    """A point on the learning curves. Epochs count from 1."""

    epoch: int
    train_loss: float
    val_loss: float | None = None
    val_auc: float | None = None
    val_accuracy: float | None = None


@dataclass(frozen=True)
class Fit:
    network: Network
    history: tuple[Epoch, ...]


def best_epoch(history: Sequence[Epoch]) -> int:
    """The epoch with the lowest validation loss or, without validation, the last."""
    return min(history, key=lambda point: (point.val_loss or 0, -point.epoch)).epoch


def averaging_rate(step: int) -> float:
    """The average trails the weights until they settle, and then takes in every tenth evenly."""
    if step < SETTLING_STEPS:
        return 9 / (step + 9)
    return 10 / (SETTLING_STEPS / 9 + step - SETTLING_STEPS) if step % 10 == 9 else 0


def fit(
    config: TrainingConfig,
    read: FeatureReader,
    state: Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Fit:
    """Train a network. It is saved to `state` after every epoch, and goes on from there."""
    trainer = _Trainer(config, read)
    if state and state.exists():
        trainer.load(state)
    while len(trainer.history) < config.method.epochs:
        trainer.run_epoch(progress)
        if state:
            trainer.save(state)
    return Fit(network_from(trainer.best), tuple(trainer.history))


class _Trainer:
    def __init__(self, config: TrainingConfig, read: FeatureReader) -> None:
        self.config, self.read = config, read
        self.history: list[Epoch] = []
        self.best: dict[str, Tensor] = {}
        self._seed(0)
        self.objective = _untrained(config).to(config.device)
        # The weights that are validated and kept: those being trained, or their moving average.
        self.kept = (
            copy.deepcopy(self.objective) if config.method.average_weights else self.objective
        )
        self.weights = [weight.detach() for weight in self.objective.parameters()]
        self.averages = [weight.detach() for weight in self.kept.parameters()]
        prototypes = self.objective.network.prototypes
        others: list[Tensor] = [w for w in self.objective.parameters() if w is not prototypes]
        own_rate = [([prototypes], config.method.prototype_rate)] if len(prototypes) else []
        self.optimiser = Adam([(others, LEARNING_RATE), *own_rate])

    def run_epoch(self, progress: ProgressCallback) -> None:
        done = len(self.history)
        steps = max(len(self.config.train), self.config.method.least_steps)
        members = _draw_evenly(self.config.train, steps, self._seed(done + 1))
        self.objective.train()
        losses = []
        for step, member in enumerate(members, done * steps):
            losses.append(self._step(member, step))
            progress(Progress("Training", step + 1, steps * self.config.method.epochs))
        loss = float(torch.stack(losses).mean())
        if not math.isfinite(loss):
            raise TPMILError("The loss overflowed. Check the features for absurdly large values.")
        self.history.append(Epoch(done + 1, loss, *self._validate()))
        if best_epoch(self.history) == done + 1:
            weights = self.kept.network.state_dict()
            self.best = {name: weight.to("cpu", copy=True) for name, weight in weights.items()}

    def _step(self, member: LabelledSlide, step: int) -> Tensor:
        features = self.read(member)
        if self.config.method.halve_bags:
            features = features[torch.randperm(len(features))[: max(4, len(features) // 2)]]
        shift = self.config.method.bag_shift if step >= SETTLING_STEPS else 0
        loss, _ = self.objective(features.to(self.config.device), self._label(member), shift)
        loss.backward()
        self.optimiser.step()
        if self.config.method.average_weights and (rate := averaging_rate(step)):
            for average, weight in zip(self.averages, self.weights, strict=True):
                average.lerp_(weight, rate)
        return loss.detach()

    @torch.inference_mode()
    def _validate(self) -> tuple[float | None, ...]:
        """Loss, AUC and accuracy on whole bags."""
        if not self.config.val:
            return ()
        self.kept.eval()
        labels = [self._label(member) for member in self.config.val]
        results = [
            self.kept(self.read(member).to(self.config.device), label)
            for member, label in zip(self.config.val, labels, strict=True)
        ]
        losses, logits = (torch.stack(part).cpu() for part in zip(*results, strict=True))
        return float(losses.mean()), *point_metrics(np.array(labels), logits.softmax(1).numpy())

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
            "history": [asdict(point) for point in self.history],
        }
        # Through a buffer, because torch reports a full disk as a RuntimeError that names nothing.
        torch.save(state, buffer := io.BytesIO())
        with replacing(path) as draft:
            draft.write_bytes(buffer.getbuffer())

    def load(self, path: Path) -> None:
        state = torch.load(path, "cpu", weights_only=True)
        self.objective.load_state_dict(state["learner"])
        self.kept.load_state_dict(state["kept"])
        self.optimiser.load(state["optimiser"])
        self.best = state["best"]
        self.history = [Epoch(**point) for point in state["history"]]


def _untrained(config: TrainingConfig) -> Objective:
    classes, normal_class = config.cohort.classes, config.cohort.normal_class
    normal = None if normal_class is None else classes.index(normal_class)
    objective = Objective(config.method, len(config.train[0].mean), len(classes), normal)
    if config.method.standardise:
        objective.network.mean, objective.network.std = moments(config.train)
    return objective


def _draw_evenly(
    members: Sequence[LabelledSlide], count: int, rng: np.random.Generator
) -> list[LabelledSlide]:
    """An epoch's slides, drawn so that every class is as likely as any other."""
    sizes = Counter(member.label for member in members)
    chances = [1 / (sizes[member.label] * len(sizes)) for member in members]
    return [members[index] for index in rng.choice(len(members), count, p=chances)]
