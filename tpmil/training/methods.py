"""The methods, as the settings in which they differ. All share one network."""

from dataclasses import dataclass

WEIGHT_DECAY = 1e-5


@dataclass(frozen=True)
class Method:
    """`name` chooses the loss. The defaults are those of the published methods."""

    name: str
    epochs: int = 20
    learning_rate: float = 2e-4
    prototype_rate: float = 2e-4
    least_steps: int = 1  # per epoch, which otherwise has one for each training slide
    settling_steps: int = 0  # An epoch that ends before this many is kept only if it is the last.
    patience: int = 0  # Training stops after this many epochs without gain, or never if it is 0.
    step_patches: int = 0  # The most that a step draws from a slide, or 0 for whole slides.
    memory: int = 0  # The suspects that a large slide remembers.
    half_precision: bool = False
    standardise: bool = False
    average_weights: bool = False
    # The rest are terms of the default method's loss. docs/reference/method.md explains them.
    label_smoothing: float = 0.0
    bag_shift: float = 0.0
    suspect_weight: float = 0.0
    floor: float = 0.0
    search_steps: int = 0
    normal_weight: float = 1.0

    @property
    def has_prototypes(self) -> bool:
        return self.name in ("tpmil", "paper")

    @property
    def learns_marks(self) -> bool:
        """The published methods stay as they were published."""
        return self.name == "tpmil"


METHODS = {
    "tpmil": Method(
        "tpmil",
        learning_rate=4e-4,
        prototype_rate=2e-3,
        least_steps=100,
        settling_steps=2000,
        patience=3,
        step_patches=256,
        memory=64,
        half_precision=True,
        standardise=True,
        average_weights=True,
        label_smoothing=0.1,
        bag_shift=1.0,
        suspect_weight=0.5,
        floor=0.1,
        search_steps=1000,
        normal_weight=8.0,
    ),
    "paper": Method("paper", epochs=200),
    "abmil": Method("abmil"),
    "clam": Method("clam"),
    "mean": Method("mean", epochs=11),  # It has a loop of its own, in mean.py.
}
