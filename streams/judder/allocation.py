"""Memory tuning for long-running processes that allocate large arrays."""

import ctypes
import gc
import platform

# Parameters of glibc's `mallopt`.
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3


def tune_allocation() -> None:
    """Make garbage collection less frequent, and make glibc reuse freed memory.

    Memory that is returned to the kernel after each batch costs a page fault for every 4 KB.
    """
    # With the default thresholds, the collector traverses numba's objects repeatedly as they load.
    gc.set_threshold(20_000, 20, 100)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # smaller blocks come from the heap
        libc.mallopt(_M_TOP_PAD, 64 << 20)  # a heap shrinks to no less free space than this
