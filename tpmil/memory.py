"""When freed memory goes back to the system. Only glibc, on Linux, has to be told."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """Keep it from now on, as much as glibc ever would by itself, whatever it was started with."""
    if _GLIBC:
        _GLIBC.mallopt(-3, 2**25)  # M_MMAP_THRESHOLD
        _GLIBC.mallopt(-1, 2**26)  # M_TRIM_THRESHOLD
        # A thread's memory comes in heaps of 64 MB. Whatever the threshold, an empty heap is given
        # back unless the one before it has less room than this, so a nearly full one would thrash.
        _GLIBC.mallopt(-2, 2**25)  # M_TOP_PAD


def return_freed_memory() -> None:
    """Hand back now what lies between blocks that are still in use."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
