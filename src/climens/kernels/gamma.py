"""Values of a shifted gamma distribution with a given mean and sd, from their normal scores."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from climens.kernels.elementary import exp, log
from climens.kernels.jit import kernel

# The table covers this range of sd / mean, on an even grid of its logarithm. Below the range the
# distribution is as good as normal.
_LEAST_VARIATION, _MOST_VARIATION, _VARIATIONS = 0.02, 8.0, 96
_MOST_SCORE, _SCORES = 5.5, 221
_FIRST = math.log(_LEAST_VARIATION)
_PER_UNIT = (_VARIATIONS - 2) / math.log(_MOST_VARIATION / _LEAST_VARIATION)
_PER_SCORE = (_SCORES - 2) / (2 * _MOST_SCORE)
_LEAST_SHARE = 1e-12  # of the mean; keeps the logarithms smooth


@cache
def gamma_table() -> NDArray[np.float64]:
    """The logarithm of the value over the mean, (variations, normal scores)."""
    from scipy.special import gammaincinv, ndtr

    shape = np.exp(-2 * (_FIRST + np.arange(_VARIATIONS) / _PER_UNIT))[:, None]
    values = gammaincinv(shape, ndtr(np.arange(_SCORES) / _PER_SCORE - _MOST_SCORE)) / shape
    return np.log(np.maximum(values, _LEAST_SHARE))


@kernel(fast=True)
def fill_gamma(
    mean: NDArray[np.float32],
    sd: NDArray[np.float32],
    score: NDArray[np.float32],
    least: NDArray[np.float32],
    table: NDArray[np.float64],
    values: NDArray[np.float32],
) -> None:
    """Replace `values` by ones above `least`, wherever that is positive, over flat arrays.

    Those with no clear spread are left.
    """
    for i in range(mean.size):
        excess = mean[i] - least[i]
        if least[i] > 0 and sd[i] > _LEAST_VARIATION * excess > 0 and score[i] == score[i]:
            x = (log(min(sd[i] / excess, _MOST_VARIATION)) - _FIRST) * _PER_UNIT
            y = (min(max(score[i], -_MOST_SCORE), _MOST_SCORE) + _MOST_SCORE) * _PER_SCORE
            row, column = int(x), int(y)
            near, far, along = table[row], table[row + 1], y - column
            first = near[column] + along * (near[column + 1] - near[column])
            second = far[column] + along * (far[column + 1] - far[column])
            values[i] = least[i] + excess * exp(first + (x - row) * (second - first))
