"""The methods, as the few settings in which they differ. All share one network and one loop."""

from dataclasses import dataclass

LEARNING_RATE = 2e-4
WEIGHT_DECAY = 1e-5
SETTLING_STEPS = 2000
"""The prototypes find their places within these. Later ones tend to learn slides by heart."""


@dataclass(frozen=True)
class Method:
    """`name` chooses the loss on patches; the rest says how the network is trained."""

    name: str
    epochs: int = 20
    least_steps: int = 1  # per epoch, which otherwise has one for each training slide
    standardise: bool = False
    halve_bags: bool = False
    bag_shift: float = 0.0  # once settled, in standard deviations of each feature
    average_weights: bool = False
    label_smoothing: float = 0.0
    prototype_rate: float = LEARNING_RATE

    @property
    def has_prototypes(self) -> bool:
        return self.name in ("tpmil", "paper")


METHODS = {
    "tpmil": Method(
        "tpmil",
        least_steps=100,
        standardise=True,
        halve_bags=True,
        bag_shift=0.6,
        average_weights=True,
        label_smoothing=0.1,
        prototype_rate=2e-3,
    ),
    "paper": Method("paper", epochs=200),
    "abmil": Method("abmil"),
    "clam": Method("clam"),
    "mean": Method("mean", epochs=11),  # It has a loop of its own, in mean.py.
}
