"""Where the work runs, and in which precision."""

import os
import re

import torch

from tpmil.errors import TPMILError


def choose_device(name: str = "auto") -> torch.device:
    """The device that `name` asks for; "auto" is a GPU when there is one."""
    # The count alone includes GPUs whose driver is too old for this build of torch.
    gpus = torch.cuda.device_count() * torch.cuda.is_available()
    present = {"cuda": gpus, "mps": torch.mps.device_count(), "cpu": 1}
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count))
    kind, _, index = name.partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= present.get(kind, 0):
        kinds = ", ".join(kind for kind, count in present.items() if count)
        raise TPMILError(f"This machine has no device “{name}”. Choose from auto, {kinds}.")
    return torch.device(kind, int(index)) if index else torch.device(kind)


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Half precision wherever the hardware has it. Emulated, it is slower than fp32."""
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if cpu_has("avx512_bf16") else torch.float32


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
