"""The timings that a result reports."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numba.core.event import install_timer

from prereglib.io.results import Result


@contextmanager
def timed(timing: dict[str, float | None], name: str) -> Iterator[None]:
    """Add the block's wall time to `timing[name]`, except for loading or compiling kernels, which is `kernels_s`."""
    kernels_s: list[float] = []
    start = time.perf_counter()
    with install_timer("numba:compiler_lock", kernels_s.append):
        yield
    timing[name] = (timing.get(name) or 0.0) + time.perf_counter() - start - sum(kernels_s)
    timing["kernels_s"] = (timing.get("kernels_s") or 0.0) + sum(kernels_s)


def note_frame_times(result: Result) -> None:
    """Set `frame_ms` and `frame_p99_ms` from the tracked frames."""
    records = result.frames.records
    elapsed_ms = records["elapsed_ms"][records["marked"] == 0]
    if len(elapsed_ms):
        result.timing["frame_ms"], result.timing["frame_p99_ms"] = np.percentile(elapsed_ms, [50, 99]).tolist()
