"""A trained network, with all that is needed to use it and to judge it."""

import sys
from dataclasses import dataclass, field

from torch import Tensor

from tpmil.features.recipe import Recipe
from tpmil.model.calibration import Calibration
from tpmil.model.network import Network

NEGATIVE = "negative"
PATTERNS = "patterns"
"""The method of a model that was clustered and not trained."""
TAUGHT = "taught"
"""The method of a model that was fitted to marked patches, with no slide labels."""

METHOD_TITLES = {
    "tpmil": "TPMIL (modified)",
    "paper": "TPMIL (as published)",
    "abmil": "ABMIL",
    "clam": "CLAM",
    "mean": "Mean-feature baseline",
}
MAP_TITLES = {PATTERNS: "Tissue patterns", TAUGHT: "Taught by drawing"}
"""The models that only map a slide. No training method makes them."""


@dataclass(frozen=True)
class Reference:
    """A sample of the training patches, as features alone: no pixels and no slide names.

    `features` is [R, D] and `spread` [D] is the training set's standard deviation. A slide whose
    patches lie further from these than `limit` is unfamiliar.
    """

    features: Tensor
    spread: Tensor
    limit: float = sys.float_info.max  # By default no slide is unfamiliar. JSON has no infinity.


@dataclass(frozen=True)
class Description:
    """What a model is for, what it learnt from, and how it did on patients it had not seen.

    `sensitivities` and `predictive_values` are in class order. `commonest_share` is the accuracy of
    always naming the `commonest` class. Of `sampled_slides` of its slides, it saw only a sample of
    up to `sample` patches. It was told the class of `marked_patches` on `marked_slides`.
    """

    text: str = ""
    slides: int | None = None
    patients: int | None = None
    auc: float | None = None
    accuracy: float | None = None
    synthetic: bool = False
    balanced_accuracy: float | None = None
    sensitivities: tuple[float | None, ...] = ()
    predictive_values: tuple[float | None, ...] = ()
    commonest: str | None = None
    commonest_share: float | None = None
    sample: int = 0
    sampled_slides: int = 0
    marked_patches: int = 0
    marked_slides: int = 0


@dataclass(frozen=True)
class Model:
    """`network` is on the CPU in eval mode. `normal_class` has no prototype of its own.

    A model that was loaded has the `name` of its file or run, and a `key` made from every byte of
    its checkpoint. Without a `calibration`, its probabilities are the network's own. `tissues` name
    the prototypes of a taught model. `taught_on` has the content keys of the slides that taught it,
    and not their names, since a checkpoint may be shared.
    """

    network: Network
    classes: tuple[str, ...]
    method: str
    recipe: Recipe
    normal_class: str | None = None
    reference: Reference | None = None
    description: Description = field(default_factory=Description)
    name: str = ""
    key: str = ""
    calibration: Calibration | None = None
    tissues: tuple[str, ...] = ()
    taught_on: tuple[str, ...] = ()

    @property
    def gives_verdict(self) -> bool:
        return gives_verdict(self.method)

    @property
    def method_title(self) -> str:
        return (METHOD_TITLES | MAP_TITLES)[self.method]

    @property
    def is_unchecked(self) -> bool:
        """Whether it gives a verdict on any slide, because it cannot tell an unfamiliar one."""
        return self.gives_verdict and self.reference is None

    @property
    def is_patterns(self) -> bool:
        return self.method == PATTERNS

    @property
    def is_pending(self) -> bool:
        """Whether it stands in for tissue patterns that have not been found yet."""
        return self.is_patterns and not self.prototypes

    @property
    def prototypes(self) -> tuple[str, ...]:
        """The prototypes' names, in the network's order; none if the method has none."""
        if not len(self.network.prototypes):
            return ()
        if self.is_patterns:
            return tuple(f"Pattern {n + 1}" for n in range(len(self.network.prototypes)))
        return self.tissues or prototype_names(self.classes, self.normal_class)


def gives_verdict(method: str) -> bool:
    """A model that gives none only maps: it has prototypes, but no classes and no attention."""
    return method not in MAP_TITLES


def prototype_names(classes: tuple[str, ...], normal_class: str | None) -> tuple[str, ...]:
    return (*(name for name in classes if name != normal_class), NEGATIVE)
