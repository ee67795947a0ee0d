"""Calibrated projections from climate-model ensembles, their scores, and model rankings.

Each command is a function here. They load on first use, so that importing the package is free.
"""

from collections.abc import Callable
from typing import Any

from climens.api.functions import FUNCTIONS, public
from climens.runtime.errors import ClimensError, ClimensWarning, InputError, UsageError

__version__ = "0.2.0"
__all__ = ["ClimensError", "ClimensWarning", "InputError", "UsageError", "__version__", *FUNCTIONS]


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in FUNCTIONS:
        raise AttributeError(f"module 'climens' has no attribute {name!r}")
    return public(name)


def __dir__() -> list[str]:
    return __all__
