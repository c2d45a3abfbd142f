"""See why a model calls a whole-slide image what it does."""

import importlib
from typing import TYPE_CHECKING

from tpmil.versions import __version__ as __version__

if TYPE_CHECKING:
    from tpmil.api import (
        Result,
        TPMILError,
        analyse,
        compare,
        extract,
        load_model,
        open_slide,
        predict,
        train,
    )

__all__ = [
    "Result",
    "TPMILError",
    "analyse",
    "compare",
    "extract",
    "load_model",
    "open_slide",
    "predict",
    "train",
]


def __dir__() -> list[str]:
    """What a notebook offers as completions."""
    return [*__all__, "__version__"]


def __getattr__(name: str) -> object:
    # Importing torch takes seconds, which `tpmil --help` must not pay.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module("tpmil.api"), name)
