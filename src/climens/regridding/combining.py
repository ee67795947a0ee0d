"""Values for which a weighted mean makes no sense: directions and categories.

Both functions go from (slices, source cells) to (slices, target cells), as `remap` does.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from climens.kernels.regrid import sparse_majority
from climens.regridding.sparse import Sparse
from climens.regridding.weights import Weights, least_coverage, remap
from climens.runtime.job import spans

_CANCELLED = 1e-6  # the length of a mean unit vector that points nowhere
_LINKS_AT_ONCE = 250_000


def mean_direction(
    turn: float, weights: Weights, values: NDArray[Any], min_coverage: float
) -> NDArray[Any]:
    """The direction of the mean unit vector, from 0 to under a `turn`; NaN where they cancel."""
    angles = np.multiply(values, 2 * math.pi / turn, dtype=np.float64)
    sine, cosine = (remap(weights, part(angles), min_coverage) for part in (np.sin, np.cos))
    # Without the rounding, a direction of 0 could come out just under a whole turn.
    direction = (np.arctan2(sine, cosine) * (turn / (2 * math.pi))).round(11) % turn
    direction = direction.astype(values.dtype)
    direction[direction >= turn] = 0
    direction[np.hypot(sine, cosine) < _CANCELLED] = np.nan
    return direction


def majority(weights: Weights, values: NDArray[Any], min_coverage: float) -> NDArray[Any]:
    """The value that covers most of each target cell. Of equals, the lowest wins."""
    values, least = np.require(values, requirements=["C", "W"]), least_coverage(min_coverage)

    def of_rows(rows: Sparse) -> NDArray[Any]:
        out = np.empty((len(values), rows.size), values.dtype)
        sparse_majority(rows[:], values, least, out)
        return out

    if isinstance(weights, Sparse):
        return of_rows(weights)
    blocks = spans(weights.size, _LINKS_AT_ONCE * weights.size // max(weights.links, 1))
    return np.hstack([of_rows(weights.take(np.r_[block])) for block in blocks])
