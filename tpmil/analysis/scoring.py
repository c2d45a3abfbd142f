"""What a model makes of one slide."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from tpmil.analysis.familiarity import ood_score
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.model.model import Model, gives_verdict
from tpmil.model.network import Network
from tpmil.phrases import counted
from tpmil.slides.grid import PatchGrid

UNFAMILIAR = (
    "This slide is unlike those that the model was trained on, so its prediction cannot be trusted."
)
UNCHECKED = (
    "This model cannot tell when a slide is unlike those that it was trained on, so it gives a "
    "prediction for any organ or stain."
)
UNCALIBRATED = (
    "This model is uncalibrated: its probabilities may be too high or too low, and it rules no "
    "class out."
)
FAST = "Analysed in fast mode (int8), which can move a probability by 1 or 2 percentage points."
# Scored all at once, a slide would need four times the memory of its features.
_CHUNK = 1024


@dataclass(frozen=True)
class Analysis:
    """For M patches, K classes, P prototypes (0 for a model without them) and a hidden width H.

    `not_ruled_out` starts with the prediction. It is empty where nothing can be claimed: under an
    uncalibrated model, and for an unfamiliar slide. A verdict is `unchecked` if its model cannot
    tell unfamiliar slides. K is 0 if the model's `method` gives no verdict at all.
    `sampled_from` is the `Bag`'s.
    """

    slide_id: str
    classes: tuple[str, ...]
    prototypes: tuple[str, ...]
    probabilities: NDArray[np.float32]  # [K]
    scores: NDArray[np.float32]  # [M], attention before the softmax
    patch_logits: NDArray[np.float32]  # [M, K], weighted by attention to the network's logits
    distances: NDArray[np.float32]  # [M, P]
    areas: NDArray[np.float32]  # [M], in patches: less than 1 where patches overlap
    embedding: NDArray[np.float32]  # [H], the attention-weighted mean of the refined features
    grid: PatchGrid | None
    unfamiliar: bool = False
    lost: int = 0
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    precision: str = ""
    inked: int = 0
    key: str = ""  # What the store files it under.
    not_ruled_out: tuple[str, ...] = ()
    sampled_from: int = 0
    ignored: int = 0  # Patches that Ignore regions took out, and that Include regions put in.
    included: int = 0
    unchecked: bool = False
    borrowed: NDArray[np.bool_] | None = None  # [M], in a provisional map: has a neighbour's values
    method: str = "tpmil"

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def gives_verdict(self) -> bool:
        return gives_verdict(self.method)

    @cached_property
    def attention(self) -> NDArray[np.float64]:
        """Each patch's share of the model's attention. The shares sum to 1."""
        return softmax(self.scores.astype(np.float64))

    @property
    def relative_attention(self) -> NDArray[np.float64]:
        """Attention as a multiple of the slide's average."""
        return self.attention * len(self)

    @property
    def evidence(self) -> NDArray[np.float64]:
        """[M, K]: what each patch adds to each class's logit, before calibration.

        A column sums to its class's logit less the mean of all the logits, so the softmax of the
        sums is the network's answer. It is NaN where there is no verdict, or none yet.
        """
        return self.relative_evidence / len(self)

    @property
    def relative_evidence(self) -> NDArray[np.float64]:
        """The centred logits that the slide would have if every patch added as much as this one."""
        return self.evidence_of(self.relative_attention, self.patch_logits)

    def evidence_of(
        self, attention: NDArray[np.float64], patch_logits: NDArray[np.float32]
    ) -> NDArray[np.float64]:
        """The same for other patches of this slide, such as a finer map's."""
        if self.prediction is None or self.borrowed is not None:
            return np.full(patch_logits.shape, np.nan)
        # What a patch adds to all classes alike changes no probability, so it is not evidence.
        return attention[:, None] * (patch_logits - patch_logits.mean(1, float, keepdims=True))

    @property
    def nearest(self) -> NDArray[np.intp]:
        """For each patch, the index in `prototypes` of the nearest one."""
        return self.distances.argmin(1)

    @property
    def likeliest(self) -> str:
        """The most probable class, even of an unfamiliar slide. Empty if there are no classes."""
        return self.classes[self.probabilities.argmax()] if self.gives_verdict else ""

    @property
    def prediction(self) -> str | None:
        """The verdict, which an unfamiliar slide does not get."""
        return self.likeliest if self.gives_verdict and not self.unfamiliar else None

    @property
    def status(self) -> str:
        coverage = "sample" if self.sampled_from else "partial" if self.lost else "ok"
        return "unfamiliar" if self.unfamiliar else coverage

    @property
    def verdict_warning(self) -> str:
        """What stands beside the verdict, or in its place."""
        return UNFAMILIAR if self.unfamiliar else UNCHECKED * self.unchecked

    @property
    def warnings(self) -> list[str]:
        lost = (
            f"Part of the file is damaged, so {counted(self.lost, 'patch')} could not be read. "
            "The result leaves them out."
        )
        sample = (
            f"This is from a sample of {len(self):,} of the slide’s {self.sampled_from:,} patches. "
            "The whole slide may give another answer."
        )
        ignored = f"Left out by Ignore regions: {counted(self.ignored, 'patch')}."
        included = f"Added by Include regions: {counted(self.included, 'patch')}."
        found = (
            self.verdict_warning,
            sample * bool(self.sampled_from),
            lost * bool(self.lost),
            ink_note(self.inked, self.sampled_from or len(self)),
            ignored * bool(self.ignored),
            included * bool(self.included),
        )
        return list(filter(None, found))


def ink_note(inked: int, analysed: int) -> str:
    """Says so if more than a speck was left out as ink."""
    note = f"Left out as ink: {counted(inked, 'patch')}. The other {analysed:,} were analysed."
    return note if inked >= 0.01 * analysed else ""


@torch.inference_mode()
def analyse_bag(bag: Bag, model: Model, notes: tuple[str, ...] = ()) -> Analysis:
    """Score a bag. Always in fp32 on the CPU, so that every interface gets the same answer."""
    check_fit(bag, model)
    network, reference = model.network, model.reference
    chunks = (_score(network, chunk) for chunk in bag.features.split(_CHUNK))
    scores, patch_logits, distances, means, weights = map(torch.cat, zip(*chunks, strict=True))
    unfamiliar = reference is not None and (
        ood_score(bag.features, reference.features, reference.spread) > reference.limit
    )
    probabilities, not_ruled_out = pooled_answer(
        scores.numpy(), patch_logits.numpy(), model, unfamiliar
    )
    return Analysis(
        bag.slide_id,
        model.classes,
        model.prototypes,
        probabilities=probabilities,
        scores=scores.numpy(),
        patch_logits=patch_logits.numpy(),
        distances=distances.numpy(),
        areas=np.ones(len(bag), np.float32) if bag.grid is None else bag.grid.areas(),
        embedding=(weights.softmax(0) @ means).numpy(),
        grid=bag.grid,
        unfamiliar=unfamiliar,
        lost=bag.lost,
        synthetic=bag.synthetic,
        notes=tuple(note for note in (*notes, FAST * (bag.precision == "int8")) if note),
        precision=bag.precision,
        inked=bag.inked,
        not_ruled_out=not_ruled_out,
        sampled_from=bag.sampled_from,
        unchecked=model.is_unchecked,
        method=model.method,
    )


def pooled_answer(
    scores: NDArray[np.float32],
    patch_logits: NDArray[np.float32],
    model: Model,
    unfamiliar: bool = False,
) -> tuple[NDArray[np.float32], tuple[str, ...]]:
    """The probabilities of a slide of just these patches, and the classes not ruled out."""
    # In doubles, or many small shares would not sum to 1.
    logits = torch.tensor(scores).double().softmax(0) @ torch.tensor(patch_logits).double()
    return calibrated(logits.softmax(0).float().numpy(), model, unfamiliar)


def calibrated(
    raw: NDArray[np.float32], model: Model, unfamiliar: bool
) -> tuple[NDArray[np.float32], tuple[str, ...]]:
    """The probabilities that are reported for the network's own, and the classes not ruled out."""
    if model.calibration is None:
        return raw, ()
    chances = model.calibration.apply(raw)
    return chances, () if unfamiliar else model.calibration.not_ruled_out(chances, model.classes)


def _score(network: Network, features: Tensor) -> tuple[Tensor, ...]:
    """A chunk's values by patch, then its own embedding [1, H] and the log of its weight [1]."""
    output = network(features)
    scores, refined = output.scores, output.projected
    by_patch = scores, network.classifier(refined), network.distances(refined)
    return *by_patch, scores.softmax(0)[None] @ refined, scores.logsumexp(0, keepdim=True)


def check_fit(bag: Bag, model: Model) -> None:
    """Refuse features that were made in another way than those the model learnt from."""
    conflicts = bag.recipe.conflicts(model.recipe)
    width, expected = bag.features.shape[1], model.network.projector.in_features
    if width != expected:
        conflicts.append(f"{width} numbers per patch against {expected}")
    if conflicts:
        theirs, remedy = "the model's", "Extract them again with the model's encoder and scale."
        if model.is_patterns:
            theirs = "those that the patterns were found in"
            remedy = "Extract them again like those, or find the patterns again."
        raise TPMILError(
            f"The features of {bag.slide_id} were not made like {theirs} "
            f"({'; '.join(conflicts)}). {remedy}"
        )
