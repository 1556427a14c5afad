"""The one way in which loops are compiled.

Numba's disk cache notices changes only in a kernel's own file, so a kernel calls no kernel from another file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    # Reordering sums lets loops vectorise. NaN and infinity keep their meaning, because kernels test for them.
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})
    with suppress(RuntimeError):  # Numba found no folder to write to, as in a container with no home.
        compiled.enable_caching()
    return compiled
