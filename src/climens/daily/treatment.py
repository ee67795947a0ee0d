"""How the model's change in a quantity is carried over to the observed climate."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from climens.daily.days import Values
from climens.fields.field import Field
from climens.kernels.quantile_mapping import lower_below
from climens.scores.bounds import distribution_for

TRACE = 0.05
"""Rain of less than this, in mm a day, is none."""
MOST_GAIN = 3.0
"""The most by which a change in proportion may magnify the model's own change."""
_DRIZZLE = 0.1  # mm a day, added to both sides of a ratio so that it exists on dry days
_TINY = 1e-30
_NUDGE = 1e-12  # smaller than any amount, whatever its units


@dataclass(frozen=True)
class Treatment:
    """The kind of change, and the bounds in working units."""

    change: Literal["difference", "ratio", "rain", "fraction"]
    low: float = -np.inf
    high: float = np.inf

    @property
    def limits(self) -> tuple[float, float, float, float]:
        """As `map_quantiles` takes them."""
        trace = TRACE if self.change == "rain" else self.low
        steepest = MOST_GAIN if self.change in ("ratio", "rain") else 0.0
        return float(self.low), float(self.high), float(trace), steepest

    def changed(self, observed: Values, past: Values, future: Values) -> Values:
        """An observed quantile (or mean) after the model's change from `past` to `future`."""
        if self.change == "difference":
            moved = observed + (future - past)
            return (
                np.maximum(moved, self.low + (observed - self.low) / 4) if self.is_held else moved
            )
        observed, past, future = (np.clip(q, self.low, self.high) for q in (observed, past, future))
        if self.change == "fraction":
            # In proportion to the distance from the bound that the model moves towards.
            bound = np.where(future > past, np.float32(self.high), np.float32(self.low))
            gain = np.abs(observed - bound) / np.maximum(np.abs(past - bound), _TINY)
        else:
            least = _DRIZZLE if self.change == "rain" else _TINY
            gain = (observed + least) / (past + least)
        moved = observed + np.minimum(gain, MOST_GAIN) * (future - past)
        return np.clip(moved, self.low, self.high)

    @property
    def is_held(self) -> bool:
        """Whether there is a lower bound."""
        return bool(np.isfinite(self.low))

    def untied(self, series: Values, uniform: Values) -> Values:
        """Put the days at a bound in a random order, the same in all cells, in place.

        They are moved beyond the bound. A model with too many dry days then has some that rank
        high enough to become wet.
        """
        if self.change == "rain":
            lower_below(series.T, TRACE, np.float32(TRACE) * uniform)
        elif self.change == "ratio":
            lower_below(series.T, _TINY, np.float32(_NUDGE) * uniform)
        elif self.change == "fraction":
            nudge = np.float32(1e-3 * (self.high - self.low)) * uniform
            series += ((series == self.high).astype(np.float32) - (series == self.low)) * nudge
        return series

    def evened(self, series: Values) -> Values:
        """On the scale of the regression: square roots for rain, else a copy."""
        return np.sqrt(np.maximum(series, 0)) if self.change == "rain" else series.copy()

    def unevened(self, series: Values) -> Values:
        """The inverse of `evened`, in place. Negative values keep their order."""
        if self.change == "rain":
            series *= np.abs(series)
        return series


def treatment_of(observed: Field) -> Treatment:
    """From the table of quantities."""
    quantity, (low, high) = observed.units.quantity, observed.units.bounds
    if quantity.support == "freezing":
        return Treatment("difference", distribution_for(observed.units, observed).lower)
    if quantity.support == "fraction":
        return Treatment("fraction", low, high)
    if quantity.is_precipitation and not quantity.is_difference:
        return Treatment("rain", 0.0)
    if quantity.changes_in_proportion and low == 0:
        return Treatment("ratio", 0.0)
    return Treatment("difference", 0.0 if low == 0 else -np.inf)
