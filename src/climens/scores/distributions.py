"""The predictive distributions that a projection may name, each fixed by its mean and sd.

Arrays are float32 in working units, and NaN passes through.
"""

from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from climens.kernels.rain import fill_parameters, parameter_table

Values: TypeAlias = NDArray[np.float32]

NORMAL = "normal"
RAIN = "squared_censored_normal"
"""max(Z, 0)^2 with Z normal: never negative, skewed, and with mass at zero."""
DISTRIBUTIONS = (NORMAL, RAIN)


def rain_parameters(mean: Values, sd: Values) -> tuple[Values, Values]:
    """The location and scale of Z, in the square root of the units.

    A mean of 0 or less gives 0 for both. An sd above 400 times the mean is taken as that.
    """
    mean, sd = (np.asarray(a, np.float32, order="C") for a in np.broadcast_arrays(mean, sd))
    location, scale = np.empty_like(mean), np.empty_like(mean)
    fill_parameters(mean.ravel(), sd.ravel(), parameter_table(), location.ravel(), scale.ravel())
    return location, scale


def from_normal(distribution: str, mean: Values, sd: Values, z: Values | float) -> Values:
    """The value whose normal score is `z`, which may have further leading axes (for samples)."""
    location, scale = {NORMAL: lambda *same: same, RAIN: rain_parameters}[distribution](mean, sd)
    values: Values = np.multiply(scale, z, dtype=np.float32)
    values += location
    if distribution == RAIN:
        np.square(np.maximum(values, 0, out=values), out=values)
    return values


def quantile(distribution: str, mean: Values, sd: Values, probability: float) -> Values:
    """The quantile at a probability strictly between 0 and 1."""
    return from_normal(distribution, mean, sd, NormalDist().inv_cdf(probability))
