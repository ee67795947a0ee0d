"""Keeping BLAS on one thread, since the parallel work is across blocks."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[object]:
    """One thread in every BLAS and OpenMP library that is loaded, until the context ends."""
    limit: AbstractContextManager[object] = _controller(len(sys.modules)).limit(limits=1)
    return limit
