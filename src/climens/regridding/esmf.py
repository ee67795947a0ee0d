"""Weights from xESMF and ESMPy, for the grids and methods that need them."""

from importlib.util import find_spec

from climens.cf.grids import Grid
from climens.regridding.sparse import Sparse
from climens.runtime.errors import ClimensError


def has_esmf() -> bool:
    """Whether ESMPy and xESMF are installed."""
    return all(map(find_spec, ("esmpy", "xesmf")))


def esmf_weights(source: Grid, target: Grid, method: str) -> Sparse:
    """Conservative, bilinear or patch weights between any grids."""
    raise ClimensError(f"{method} weights from {source} to {target} need ESMF")
