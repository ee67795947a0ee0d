"""How alike two loading patterns are."""

import numpy as np
from numpy.typing import NDArray

LEAST_PATTERN_CORRELATION = 0.5


def pattern_correlation(one: NDArray[np.floating], other: NDArray[np.floating]) -> float:
    """Over the points valid in both; 0 if there are too few, or the grids differ."""
    if one.shape != other.shape or (is_valid := np.isfinite(one + other)).sum() < 3:
        return 0.0
    one, other = one[is_valid] - one[is_valid].mean(), other[is_valid] - other[is_valid].mean()
    return float(one @ other / (np.sqrt((one @ one) * (other @ other)) or 1))
