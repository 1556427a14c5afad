"""Memory settings for the processes that are ours alone: the command and its workers. A library call changes none."""

import atexit
import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. Left alone it hands each picture's pages back, and faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)


def collect_seldom() -> None:
    """Search old objects for cycles less often, and not at exit. Nearly all are the libraries', and never garbage."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 300)
    atexit.register(gc.freeze)
