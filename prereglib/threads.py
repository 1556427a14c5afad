"""How many threads this process may keep busy."""

import os

_OURS = "PREREG_THREADS"
_LIBRARIES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    "VTK_SMP_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
# Waking a pool costs more than our small solves do, and its spinning threads starve decoding.
_BLAS = ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def thread_environment(count: int | None) -> dict[str, str]:
    """The variables that hold a process to `count` threads. Libraries read them once, when they are imported."""
    limits = dict.fromkeys((_OURS, *_LIBRARIES), str(count)) if count else {}
    return limits | dict.fromkeys(_BLAS, "1")


def thread_count() -> int:
    """The limit set by `--threads`, or else the cores that this process may use."""
    if _OURS in os.environ:
        return int(os.environ[_OURS])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
