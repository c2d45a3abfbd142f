"""The options of `train`, checked and in one form."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tpmil.cohort.classes import classes_text
from tpmil.errors import BadOption, check_option
from tpmil.evaluation.outlines import UNMARKED_CHOICES
from tpmil.features.catalogue import given_recipe
from tpmil.features.recipe import Recipe
from tpmil.model.run import Run
from tpmil.pipeline.batch import absolute_paths
from tpmil.training.methods import METHODS, Method

_MAY_BE_EMPTY = (
    "label_column",
    "classes",
    "group_by",
    "normal_class",
    "splits",
    "annotations",
    "region_classes",
)


@dataclass(frozen=True)
class TrainOptions:
    """As `train` names them, with the defaults that apply when there is no run to be like."""

    features: Path
    labels: list[Path]
    out: Path
    like: Path | None = None
    method: str = "tpmil"
    folds: int | None = None
    epochs: int | None = None
    seed: int = 0
    label_column: str | None = None
    classes: str | None = None
    group_by: str | None = None
    normal_class: str | None = None
    splits: Path | None = None
    annotations: Path | None = None
    region_classes: str | None = None
    unmarked: str = "auto"
    description: str = ""
    device: str = "auto"
    workers: int | None = None
    encoder: str | None = None
    mpp: float | None = None
    patch_size: int | None = None
    input_size: int | None = None

    def __post_init__(self) -> None:
        check_option("method", self.method, METHODS)
        check_option("rule for unmarked patches", self.unmarked, UNMARKED_CHOICES)
        if self.region_classes and not self.annotations:
            raise BadOption(
                "--region-classes renames the regions of --annotations. Give those too."
            )
        for name, least in ("folds", 2), ("epochs", 1), ("seed", 0):
            if (value := getattr(self, name)) is not None and value < least:
                raise BadOption(f"The {name} must be {least} or more, not {value}.")

    @classmethod
    def of(cls, options: dict[str, Any]) -> "TrainOptions":
        for name in "features", "labels":
            if name not in options:
                raise BadOption(f"Give --{name}, or --like to repeat an earlier run.")
        if "out" not in options:
            raise BadOption("Give --out, the folder to write the run to.")
        return cls(**options)

    @property
    def settings(self) -> Method:
        method = METHODS[self.method]
        # The mean baseline's "epochs" are the penalties that it chooses from, so they stay.
        return (
            replace(method, epochs=self.epochs) if self.epochs and self.method != "mean" else method
        )

    @property
    def recipe(self) -> Recipe:
        return given_recipe(self.encoder, self.mpp, self.patch_size, self.input_size)


def tidied(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, with absolute paths. An empty one undoes that of --like."""
    given = {name: value for name, value in options.items() if value is not None}
    given.pop("progress", None)
    for name, value in given.items():
        if name == "labels":
            given[name] = absolute_paths(value)
        elif value == "" and name in _MAY_BE_EMPTY:
            given[name] = None
        elif name in ("features", "out", "splits", "like", "annotations"):
            given[name] = (value.path if isinstance(value, Run) else Path(value)).absolute()
        elif name == "mpp":
            given[name] = float(value)
        elif name in ("classes", "region_classes"):
            given[name] = classes_text(value)
    return given
