"""The predictive distributions that a projection may name, each fixed by its mean and sd.

Arrays are float32, and NaN passes through. Each family is a rising function of a normal Z.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from climens.kernels.censored import MOST_SHARE, fill_censored_parameters, keep_inside
from climens.kernels.rain import fill_parameters, parameter_table

type Values = NDArray[np.float32]

NORMAL = "normal"
RAIN = "squared_censored_normal"
"""max(Z, 0)^2: never negative, skewed, and with mass at zero."""
CENSORED = "censored_normal"
"""Z clipped to the bounds, with mass on each."""
DISTRIBUTIONS = (NORMAL, RAIN, CENSORED)
_ENDS = ("distribution_lower", "distribution_upper")


@dataclass(frozen=True)
class Distribution:
    """A family, and the bounds of its values."""

    name: str = NORMAL
    lower: float = -math.inf
    upper: float = math.inf
    is_proportional: bool = False
    """Whether the quantity changes in proportion to its level, as rain does."""

    @classmethod
    def from_attributes(cls, name: str, attrs: Mapping[str, Any]) -> Self:
        """The family `name`, with the bounds that `attributes` wrote."""
        if name == CENSORED:
            lower, upper = attrs.get(_ENDS[0], -math.inf), attrs.get(_ENDS[1], math.inf)
            return cls(name, float(lower), float(upper))
        return cls(name, lower=0) if name == RAIN else cls(name)

    def attributes(self) -> dict[str, Any]:
        """Of the variable that holds the mean."""
        ends = zip(_ENDS, (self.lower, self.upper), strict=True)
        stated = {key: end for key, end in ends if self.name == CENSORED and math.isfinite(end)}
        return {"distribution": self.name, **stated}

    def converted(self, scale: float, offset: float) -> Self:
        """The distribution of `value * scale + offset`."""
        lower, upper = sorted(end * scale + offset for end in (self.lower, self.upper))
        return replace(self, lower=lower, upper=upper)

    @property
    def is_bounded(self) -> bool:
        """Whether any value is ruled out."""
        return self.name != NORMAL

    def parameters(self, mean: Values, sd: Values) -> tuple[Values, Values]:
        """The location and scale of Z. A mean at or past a bound puts all mass there."""
        if not self.is_bounded:
            return mean, sd
        mean, sd = (np.asarray(a, np.float32, order="C") for a in np.broadcast_arrays(mean, sd))
        location, scale = np.empty_like(mean), np.empty_like(mean)
        moments, found = (mean.ravel(), sd.ravel()), (location.ravel(), scale.ravel())
        if self.name == RAIN:
            fill_parameters(*moments, parameter_table(), *found)
        else:
            fill_censored_parameters(*moments, float(self.lower), float(self.upper), *found)
        return location, scale

    def at_score(self, location: Values, scale: Values, z: Values | float) -> Values:
        """The value where Z is `z` scales from its location. `z` may have further leading axes."""
        values: Values = np.multiply(scale, z, dtype=np.float32)
        values += location
        if self.is_bounded:
            values.clip(self.lower, self.upper, out=values)
        return np.square(values, out=values) if self.name == RAIN else values

    def quantile(self, mean: Values, sd: Values, probability: float) -> Values:
        """The quantile at a probability strictly between 0 and 1."""
        return self.at_score(*self.parameters(mean, sd), NormalDist().inv_cdf(probability))

    def restricted(self, mean: Values, sd: Values) -> tuple[Values, Values]:
        """Move a Gaussian's mean and sd, where they must move, to a pair that the family has.

        A mean near or past a bound with a wide spread would otherwise put nearly all mass on the
        bound itself. The mean is changed in place.
        """
        if self.name == RAIN:
            np.maximum(mean, sd / 10, out=mean)
            return mean, np.minimum(sd, 4 * mean)
        if self.name == CENSORED:
            mean, sd = np.ascontiguousarray(mean), np.array(sd, order="C")
            keep_inside(mean.ravel(), sd.ravel(), float(self.lower), float(self.upper))
        return mean, sd

    def clipped(self, mean: Values, sd: Values) -> tuple[Values, Values]:
        """The same for an average of inputs, which in archives pass their bounds only slightly."""
        if not self.is_bounded:
            return mean, sd
        mean.clip(self.lower, self.upper, out=mean)
        above, below = mean - np.float32(self.lower), np.float32(self.upper) - mean
        if math.isfinite(self.upper - self.lower):
            return mean, np.minimum(sd, np.sqrt(MOST_SHARE * above * below))
        return mean, np.where(np.minimum(above, below) <= 0, np.float32(0), sd)


GAUSSIAN = Distribution()
