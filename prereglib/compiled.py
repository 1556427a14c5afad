"""The one way in which loops are compiled.

Numba's disk cache notices changes only in a kernel's own file, so a kernel calls no kernel from another file.
"""

import numba

# Reordering sums lets loops vectorise. NaN and infinity keep their meaning, because kernels test for them.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})
