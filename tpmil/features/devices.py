"""Where the work runs, and in which precision."""

import logging
import os
import re
from functools import cache

import torch

from tpmil.errors import TPMILError

_REMEDY = "https://pytorch.org/get-started/locally/"


def choose_device(name: str = "auto") -> torch.device:
    """The device that `name` asks for; "auto" is a GPU when there is one that torch can use."""
    if name == "auto":
        return _best_device()
    present = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    kind, _, index = name.partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= present.get(kind, 0):
        kinds = ", ".join(kind for kind, count in present.items() if count)
        raise TPMILError(f"This machine has no device “{name}”. Choose from auto, {kinds}.")
    if kind == "cuda" and (obstacle := _obstacle(int(index or 0))):
        raise TPMILError(obstacle)
    return torch.device(kind, int(index)) if index else torch.device(kind)


def _best_device() -> torch.device:
    obstacles = [_obstacle(index) for index in range(torch.cuda.device_count())]
    if "" in obstacles:
        return torch.device("cuda", obstacles.index(""))
    if obstacles:
        _warn_once(f"The CPU is used. {obstacles[0]}")
    return torch.device("mps" if torch.mps.device_count() else "cpu")


def _obstacle(index: int) -> str:
    """Why torch cannot use a GPU. Trying a kernel would cost each process that asks GPU memory."""
    if not torch.cuda.is_available():
        return (
            f"torch {torch.__version__} cannot use this machine's GPU, most likely because the "
            f"driver is too old. Update it, or install torch for an older CUDA from {_REMEDY}."
        )
    major, minor = torch.cuda.get_device_capability(index)
    # Machine code (sm) runs on later GPUs of its generation, and PTX (compute) on all later ones.
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built or any(  # AMD's build names its targets in another way.
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    ):
        return ""
    return (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)} "
        f"(compute capability {major}.{minor}). Install a build that has them from {_REMEDY}: an "
        "older GPU needs one for an older CUDA."
    )


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("tpmil").warning(message)


def fastest_dtype(device: torch.device, gpu_dtype: torch.dtype) -> torch.dtype:
    """Half precision wherever the hardware has it. Emulated, it is slower than fp32."""
    if device.type == "cpu":
        return torch.bfloat16 if cpu_has("avx512_bf16") else torch.float32
    # GPUs before Ampere have no bf16, and a network that is made for it may overflow in fp16.
    old = device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0)
    return torch.float32 if old and gpu_dtype == torch.bfloat16 else gpu_dtype


def is_x86() -> bool:
    """Whether the CPU is of the kind that oneDNN's fused and int8 operators are made for."""
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


def cpu_has(instructions: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(instructions))


def describe(device: torch.device) -> str:
    """The device's name, for people."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "Apple GPU" if device.type == "mps" else "CPU"


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA's allocator has a type for it. MPS, cuDNN and cuBLAS say so in words."""
    said = re.search("out of memory|_ALLOC(ATION)?_FAILED", str(error))
    return isinstance(error, torch.OutOfMemoryError) or bool(said)


def core_count() -> int:
    """The cores that this process may use, which on a cluster is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
