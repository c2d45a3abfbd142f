"""All that decides a feature vector."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from tpmil.errors import TPMILError

Colour = tuple[float, float, float]

_WORDS = {
    "encoder": "encoder",
    "mpp": "µm per pixel",
    "patch_size": "patch size",
    "input_size": "input size",
    "pooling": "pooling",
    "mean": "pixel mean",
    "std": "pixel deviation",
    "weights": "encoder weights",
    "extractor": "STAMP extractor",
}
# These are written only where known, so that other files stay as format 1 first defined them.
_OPTIONAL = "extractor", "magnification"


@dataclass(frozen=True)
class Recipe:
    """How patches become vectors. None marks what another tool's files do not record.

    A patch is `patch_size` pixels at `mpp` µm each, resized to `input_size`, scaled to [0, 1],
    normalised by `mean` and `std`, and put through `encoder`, whose output `pooling` reduces to
    one vector. `weights` is a digest of the encoder's tensors.

    `extractor` is STAMP's name for its encoder, which we may not have. `magnification` is set where
    patches are cut as TRIDENT cuts them, by a scan's nominal power. `mpp` is then only nominal too.
    """

    encoder: str | None = None
    mpp: float | None = None
    patch_size: int | None = None
    input_size: int | None = None
    pooling: str | None = None
    mean: Colour | None = None
    std: Colour | None = None
    weights: str | None = None
    # The cache names its files by the repr, and these change nothing that the name does not hold.
    extractor: str | None = field(default=None, repr=False)
    magnification: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name, low, high in (
            ("mpp", 0.05, 50),
            ("patch_size", 32, 4096),
            ("input_size", 32, 1024),
        ):
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise TPMILError(
                    f"The {_WORDS[name]} must lie between {low} and {high}, and {value} does not."
                )

    @property
    def gaps(self) -> list[str]:
        """What would have to be known, and is not, to make these features from a slide."""
        needed = "encoder", "mpp", "patch_size", "input_size"
        return [_WORDS[name] for name in needed if getattr(self, name) is None]

    def conflicts(self, other: "Recipe") -> list[str]:
        """Where both recipes say something and disagree, as in "input size 224 against 256"."""
        pairs = ((name, getattr(self, name), getattr(other, name)) for name in _WORDS)
        return [
            f"{_WORDS[name]} {mine} against {theirs}"
            for name, mine, theirs in pairs
            if None not in (mine, theirs)
            and not (self._same_scale(other) if name == "mpp" else mine == theirs)
        ]

    def _same_scale(self, other: "Recipe") -> bool:
        assert self.mpp and other.mpp
        if bool(self.magnification) == bool(other.magnification):
            # Scanners' scales differ a little, and within 2% patches are not even resampled.
            return math.isclose(self.mpp, other.mpp, rel_tol=0.02)
        # Depending on the scanner, TRIDENT's 20× is anything from 0.3 to 0.64 µm/px.
        true_over_nominal = other.mpp / self.mpp if self.magnification else self.mpp / other.mpp
        return 0.6 <= true_over_nominal <= 1.28

    def filled_from(self, other: "Recipe") -> "Recipe":
        """This recipe, with `other` answering whatever it leaves open."""
        known: dict[str, Any] = {k: v for k, v in asdict(self).items() if v is not None}
        if self.mpp:  # A scale that was stated is not overruled by the other's nominal one.
            known["magnification"] = self.magnification
        return replace(other, **known)

    def to_dict(self) -> dict[str, Any]:
        return {k: v for k, v in asdict(self).items() if v is not None or k not in _OPTIONAL}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str) -> "Recipe":
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in json.loads(text).items()
        }
        return cls(**fields)


DEFAULT_ENCODER = "resnet50.tv_in1k"
DEFAULT_RECIPE = Recipe(DEFAULT_ENCODER, mpp=0.5, patch_size=256, input_size=224)
DEFAULT_WIDTH = 1024
"""The numbers in one of the default encoder's features."""
