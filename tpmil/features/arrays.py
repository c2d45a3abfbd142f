"""Arrays as NumPy and PyTorch save them. Nothing that is pickled in a file is ever run."""

import math
from contextlib import suppress
from pathlib import Path
from threading import Lock
from tokenize import TokenError
from typing import Any

import numpy as np
import torch
from numpy.lib import format as npy
from numpy.typing import NDArray
from torch import Tensor

from tpmil.features.torch_files import load_saved

Array = Tensor | NDArray[Any]

_NUMPY_NAMES = (
    *("numpy.ndarray", "numpy.dtype"),
    *("numpy._core.multiarray._reconstruct", "numpy._core.multiarray.scalar"),
    *("numpy.core.multiarray._reconstruct", "numpy.core.multiarray.scalar"),  # Before NumPy 2.
)
_MAX_COORDINATES = 4  # The corners of a box.
_SAMPLE = 4096  # numbers
_allowing = Lock()  # torch has one list of allowed names for all threads.


class _PickledNumpy:
    """Stands in for NumPy's own types, which can be made to read any address or fill the memory."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    def array(self) -> NDArray[Any]:
        _, shape, kind, by_column, content = self.state
        dtype = np.dtype(kind.state[1] + kind.arguments[0])  # The byte order, then such as "f4".
        return np.frombuffer(content, dtype).reshape(shape, order="F" if by_column else "C")


def load_arrays(path: Path) -> tuple[Array, Array | None]:
    """The features in a .npy or .pt file, and their coordinates if it has any.

    They take no more memory than the file does, so their size can be checked before they are used.
    """
    if path.suffix.lower() == ".npy":
        return np.asarray(npy.open_memmap(path, "r")), None
    with _allowing, torch.serialization.safe_globals([(_PickledNumpy, n) for n in _NUMPY_NAMES]):
        saved = load_saved(path)  # Refuses a pickle with code in it.
    if not isinstance(saved, dict):
        return _array(saved), None
    features = saved.get("features", saved.get("feats", saved.get("embeddings")))
    return _array(features), None if saved.get("coords") is None else _array(saved["coords"])


def _array(saved: object) -> Array:
    if isinstance(saved, _PickledNumpy):
        return saved.array()
    if isinstance(saved, Tensor):
        return saved.detach()
    raise TypeError("not an array")


def as_rows[A: (Tensor, NDArray[Any])](array: A) -> A:
    """Without the axis that a batch of one slide, [1, M, D], or of one patch, [M, 1, D], leaves."""
    return array.reshape(_row_shape(tuple(array.shape)))


def _row_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0] * shape[1], shape[2]) if len(shape) == 3 and 1 in shape[:2] else shape


def is_other_array(path: Path) -> bool:
    """Whether a .npy file plainly holds something else, such as coordinates, a mask or a picture.

    A damaged file does not count, so that it is listed and reading it says what is wrong.
    """
    with suppress(OSError, TokenError, ValueError), path.open("rb") as file:
        is_first_format = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_format else npy.read_array_header_2_0
        stored_shape, _, dtype = read_header(file)
        shape = _row_shape(stored_shape)
        if dtype.kind != "f" or len(shape) != 2 or shape[1] <= _MAX_COORDINATES:
            return True
        # A mask may be stored as floats, but an encoder never gives only whole numbers.
        middle = np.fromfile(file, dtype, _SAMPLE, offset=math.prod(shape) // 2 * dtype.itemsize)
        return bool(middle.size and (middle == middle.round()).all())
    return False
