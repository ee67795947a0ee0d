"""The predictive distributions that a projection may name, each fixed by its mean and sd.

Arrays are float32 in working units, and NaN passes through.
"""

import math
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Distribution:
    """A family, and the bounds of its values."""

    name: str = NORMAL
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def is_proportional(self) -> bool:
        """Whether the quantity changes in proportion to its level, as rain does."""
        return self.name == RAIN

    def parameters(self, mean: Values, sd: Values) -> tuple[Values, Values]:
        """The location and scale of the normal variable Z behind it."""
        return rain_parameters(mean, sd) if self.name == RAIN else (mean, sd)

    def from_normal(self, mean: Values, sd: Values, z: Values | float) -> Values:
        """The value whose normal score is `z`, which may have further leading axes."""
        location, scale = self.parameters(mean, sd)
        values: Values = np.multiply(scale, z, dtype=np.float32)
        values += location
        if self.name == RAIN:
            np.square(np.maximum(values, 0, out=values), out=values)
        return values

    def quantile(self, mean: Values, sd: Values, probability: float) -> Values:
        """The quantile at a probability strictly between 0 and 1."""
        return self.from_normal(mean, sd, NormalDist().inv_cdf(probability))

    def restricted(self, mean: Values, sd: Values) -> tuple[Values, Values]:
        """Move a Gaussian's mean and sd, where they must move, to a pair that the family has.

        A mean near or below 0 with a wide spread would otherwise put nearly all rain on exactly 0.
        """
        if self.name != RAIN:
            return mean, sd
        np.maximum(mean, sd / 10, out=mean)
        return mean, np.minimum(sd, 4 * mean)

    def clipped(self, mean: Values, sd: Values) -> tuple[Values, Values]:
        """The same for an average of inputs, which in archives hold slightly negative rain."""
        if self.name == RAIN and (dry := mean < 0).any():
            mean[dry] = sd[dry] = 0
        return mean, sd


def distribution_for(kind: str) -> Distribution:
    """The distribution of a kind of quantity."""
    return Distribution(RAIN, lower=0) if kind == "precipitation" else Distribution()
