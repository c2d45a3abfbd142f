"""Files that `torch.save` wrote, of any age. Nothing that is pickled in one is ever run.

PyTorch reads only its zip format without trusting the file. Files from before PyTorch 1.6, such as
CLAM's public checkpoints, are five pickles and then the tensors' bytes, and are read here.
"""

import io
import pickle
import pickletools
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

_LEGACY_START = pickle.dumps(0x1950A86A20F9469CFC6C, 2)
_TYPES = {"Half": "<f2", "Float": "<f4", "Double": "<f8", "Int": "<i4", "Long": "<i8"}
_STORAGES = {f"torch.{name}Storage": code for name, code in _TYPES.items()}


def load_saved(path: Path) -> Any:
    """Tensors in plain containers, on the CPU. Any other type is an `UnpicklingError`."""
    if not is_legacy(path):
        return torch.load(path, "cpu", weights_only=True)
    try:
        return _load_legacy(io.BytesIO(path.read_bytes()))
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise pickle.UnpicklingError(f"{path.name} is damaged") from error


def is_legacy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LEGACY_START)) == _LEGACY_START


def _load_legacy(file: io.BytesIO) -> Any:
    _, _, machine, content, keys = (_next_pickle(file) for _ in range(5))
    if not _Unpickler(machine).load()["little_endian"]:
        raise pickle.UnpicklingError("the numbers are big-endian")
    # Only the content says which type each run of bytes has, so it is read twice.
    (first := _Unpickler(content)).load()
    storages = {}
    for key in _Unpickler(keys).load():
        dtype, count = np.dtype(first.types[key]), int.from_bytes(file.read(8), "little")
        numbers = np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
        storages[key] = torch.from_numpy(numbers.copy())
    return _Unpickler(content, storages).load()


def _next_pickle(file: io.BytesIO) -> bytes:
    start = file.tell()
    for operation, argument, place in pickletools.genops(file):
        # Unpickling sets memory aside for every index below the largest.
        if operation.name.endswith("PUT") and (argument or 0) > (place or 0):
            raise pickle.UnpicklingError("an index is out of range")
    return bytes(file.getbuffer()[start : file.tell()])


class _Unpickler(pickle.Unpickler):
    """Makes dictionaries and, given the `storages`, views of them. It imports nothing."""

    def __init__(self, content: bytes, storages: dict[str, Tensor] | None = None) -> None:
        super().__init__(io.BytesIO(content))
        self.storages = storages
        self.types: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        def view(storage: Any, offset: int, shape: Any, strides: Any, *_: object) -> Tensor | None:
            return None if storage is None else storage.as_strided(shape, strides, offset)

        known = {"collections.OrderedDict": OrderedDict, "torch._utils._rebuild_tensor_v2": view}
        if found := (known | _STORAGES).get(f"{module}.{name}"):
            return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a tensor or a plain container")

    def persistent_load(self, pid: Any) -> Tensor | None:
        _, code, key, _device, _count, part = pid
        if code not in _STORAGES.values() or part is not None:
            raise pickle.UnpicklingError("a tensor is stored in an unknown way")
        self.types[key] = code
        return None if self.storages is None else self.storages[key]
