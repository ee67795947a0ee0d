"""Many small reads in one call. From Python, each would hand the GIL to another thread and back."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from climens.kernels.jit import kernel

_pread: Any = types.ExternalFunction(
    "pread", types.intp(types.intc, types.voidptr, types.uintp, types.int64)
)


@kernel
def read_rows(descriptor: int, offsets: NDArray[np.int64], rows: NDArray[np.uint8]) -> bool:
    """Fill each row from its offset in a file. False if a read failed or came back short."""
    for k in range(offsets.size):
        if _pread(np.intc(descriptor), rows[k].ctypes, rows.shape[1], offsets[k]) != rows.shape[1]:
            return False
    return True
