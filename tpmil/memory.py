"""When memory is collected, and when it goes back to the system, which only glibc must be told."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """Keep it from now on, as much as glibc ever would by itself, whatever it was started with."""
    if _GLIBC:
        _GLIBC.mallopt(-3, 2**25)  # M_MMAP_THRESHOLD
        _GLIBC.mallopt(-1, 2**26)  # M_TRIM_THRESHOLD
        # A thread's memory comes in heaps of 64 MB. Whatever the threshold, an empty heap is given
        # back unless the one before it has less room than this, so a nearly full one would thrash.
        _GLIBC.mallopt(-2, 2**25)  # M_TOP_PAD


def limit_arenas() -> None:
    """One for each core, where glibc allows eight. Call it before any thread has started.

    Each slide's threads may be given other arenas, and each keeps some 16 MB that no trim frees.
    """
    if _GLIBC:
        _GLIBC.mallopt(-8, os.cpu_count() or 1)  # M_ARENA_MAX


def return_freed_memory() -> None:
    """Hand back now what lies between blocks that are still in use."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector off what is imported here, both now and when Python exits."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
